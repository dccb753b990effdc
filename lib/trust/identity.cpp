#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "poolshift/support/encoding.hpp"
#include "poolshift/support/error.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/units.hpp"
#include "poolshift/trust/trust.hpp"

namespace poolshift::trust {
namespace {

/// The certificate is written last, so a folder that has one is whole.
constexpr std::array files{std::pair{"ca.pem", &Identity::authority},
                           std::pair{"key.pem", &Identity::key},
                           std::pair{"cert.pem", &Identity::certificate}};

void give_away(const std::filesystem::path& path, const std::filesystem::path& model) {
    struct stat owner{};
    if (geteuid() != 0 || stat(model.c_str(), &owner) != 0) return;
    if (lchown(path.c_str(), owner.st_uid, owner.st_gid) != 0)
        throw Error(code::file_error, "cannot change the owner of " + path.string());
}

}  // namespace

Identity load_identity(const std::filesystem::path& folder) {
    Identity identity;
    for (const auto& [name, part] : files) {
        auto text = read_file(folder / name, mib);
        if (!text) {
            throw Error(code::bad_config, fmt::format("there is no {}", (folder / name).string()),
                        "Run `poolshift init` on the first coordinator, and `poolshift join` on "
                        "any other host.");
        }
        identity.*part = decode_text(*text);
    }
    return identity;
}

void save_identity(const std::filesystem::path& folder, const Identity& identity) {
    const auto parent = absolute(folder / "").parent_path().parent_path();
    make_private_folder(folder);
    give_away(folder, parent);
    for (const auto& [name, part] : files) {
        if (read_file(folder / name, mib) == identity.*part) continue;
        write_file(folder / name, identity.*part, std::filesystem::perms(S_IRUSR | S_IWUSR));
        give_away(folder / name, parent);
    }
}

}  // namespace poolshift::trust
