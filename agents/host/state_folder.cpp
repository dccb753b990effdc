#include "agents/host/state_folder.hpp"

#include "poolshift/support/error.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

class DiskFolder : public StateFolder {
public:
    explicit DiskFolder(std::filesystem::path path)
        : path_(std::move(path)), lock_(lock_folder(path_)) {}

    std::map<std::string, std::string> read(const std::string& prefix) override {
        std::map<std::string, std::string> files;
        for (const auto& entry : std::filesystem::directory_iterator(path_)) {
            const std::string name = entry.path().filename();
            // A name with an extension is no record, but a stamp or a draft that a crash left.
            if (!name.starts_with(prefix) || entry.path().has_extension() || entry.is_directory())
                continue;
            if (auto content = read_file(entry.path(), 256 * mib))
                files[name] = std::move(*content);
        }
        return files;
    }

    void write(const std::string& name, const std::string& content) override {
        write_file(path_ / name, content);
    }
    void remove(const std::string& name) override { std::filesystem::remove(path_ / name); }

private:
    std::filesystem::path path_;
    std::shared_ptr<void> lock_;
};

}  // namespace

std::unique_ptr<StateFolder> open_state_folder(const std::filesystem::path& path) {
    make_private_folder(path);
    return std::make_unique<DiskFolder>(path);
}

void check_move_id(const std::string& move) {
    constexpr std::size_t longest = 32;
    if (move.empty() || move.size() > longest ||
        move.find_first_not_of("0123456789abcdef") != std::string::npos) {
        throw Error(code::bad_request, "a move's id has 1 to 32 hexadecimal digits");
    }
}

}  // namespace poolshift::agent
