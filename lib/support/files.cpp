#include "poolshift/support/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdio>

#include "poolshift/support/error.hpp"
#include "poolshift/support/handle.hpp"

namespace poolshift {
namespace {

void close_file(std::FILE* file) { static_cast<void>(std::fclose(file)); }
using File = Handle<std::FILE*, close_file>;

void check(bool succeeded, std::string_view action, const std::filesystem::path& path) {
    if (succeeded) return;
    throw Error(code::file_error,
                fmt::format("cannot {} {}: {}", action, path.string(),
                            std::generic_category().message(errno)),
                "Check its permissions, and the free space of its file system.");
}

}  // namespace

std::optional<std::string> read_file(const std::filesystem::path& path, std::size_t max_bytes) {
    const File file(std::fopen(path.c_str(), "re"));
    if (!file && errno == ENOENT) return std::nullopt;
    check(file != nullptr, "open", path);
    const auto require_fit = [&](std::size_t bytes) {
        if (bytes <= max_bytes) return;
        throw Error(code::file_error,
                    fmt::format("{} is larger than {} bytes", path.string(), max_bytes));
    };
    struct stat status{};
    check(fstat(fileno(file.get()), &status) == 0, "read", path);
    if (S_ISREG(status.st_mode)) require_fit(std::size_t(status.st_size));
    std::string content;
    std::array<char, 65536> block{};
    while (const auto count = std::fread(block.data(), 1, block.size(), file.get())) {
        require_fit(content.size() + count);
        content.append(block.data(), count);
    }
    check(std::ferror(file.get()) == 0, "read", path);
    return content;
}

void write_file(const std::filesystem::path& path, std::string_view content,
                std::filesystem::perms mode) {
    const std::filesystem::path draft = path.string() + ".new";
    // The draft is new and private: it may get a key, and must not be a link to elsewhere.
    unlink(draft.c_str());
    const int descriptor = open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    check(descriptor >= 0, "create", draft);
    const File file(fdopen(descriptor, "w"));
    check(file && std::fwrite(content.data(), 1, content.size(), file.get()) == content.size() &&
              fchmod(descriptor, mode_t(mode)) == 0 && std::fflush(file.get()) == 0 &&
              fsync(fileno(file.get())) == 0,
          "write", draft);
    check(std::rename(draft.c_str(), path.c_str()) == 0, "replace", path);
    const File folder(std::fopen(absolute(path).parent_path().c_str(), "re"));
    check(folder && fsync(fileno(folder.get())) == 0, "sync the folder of", path);
}

void make_private_folder(const std::filesystem::path& path) {
    std::error_code error;
    if (create_directories(path, error))
        permissions(path, std::filesystem::perms::owner_all, error);
    errno = error.value();
    check(!error, "create", path);
}

std::shared_ptr<void> lock_folder(const std::filesystem::path& folder) {
    File opened(std::fopen(folder.c_str(), "re"));
    check(opened != nullptr, "open", folder);
    if (flock(fileno(opened.get()), LOCK_EX | LOCK_NB) == 0) return opened;
    throw Error(code::conflict, fmt::format("another process is using {}", folder.string()),
                "Run one agent on each host.");
}

}  // namespace poolshift
