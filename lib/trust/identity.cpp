#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>

#include "poolshift/model/levels.hpp"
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

void chown_like(const std::filesystem::path& path, const std::filesystem::path& model) {
    struct stat owner{};
    if (geteuid() != 0 || stat(model.c_str(), &owner) != 0) return;
    if (lchown(path.c_str(), owner.st_uid, owner.st_gid) == 0) return;
    const auto cause = std::generic_category().message(errno);
    throw Error(code::file_error, fmt::format("cannot write to {}: {}", path.string(), cause));
}

/// When run as root, gives the folder and the file to the owner of the folder's parent.
void save_privately(const std::filesystem::path& folder, const std::string& name,
                    const std::string& text) {
    const auto parent = absolute(folder / "").parent_path().parent_path();
    make_private_folder(folder);
    chown_like(folder, parent);
    if (read_file(folder / name, mib) == text) return;
    write_file(folder / name, text, std::filesystem::perms(S_IRUSR | S_IWUSR));
    chown_like(folder / name, parent);
}

std::string key_file(const Authority& authority) {
    return fmt::format("authority-{}.pem", digest_of(authority.certificate));
}

}  // namespace

Identity load_identity(const std::filesystem::path& folder) {
    Identity identity;
    for (const auto& [name, part] : files) {
        auto text = read_file(folder / name, mib);
        if (!text) {
            throw Error(
                code::bad_config, fmt::format("there is no {}", (folder / name).string()),
                "Run `poolshift init` on the first coordinator, and `poolshift join` elsewhere. "
                "The command needs a person's identity, such as of `token --role admin`, "
                "in the folder that the configuration gives as `identity`.");
        }
        identity.*part = decode_text(*text);
    }
    return identity;
}

void save_identity(const std::filesystem::path& folder, const Identity& identity) {
    for (const auto& [name, part] : files) save_privately(folder, name, identity.*part);
}

void save_key(const Authority& authority, const std::filesystem::path& folder) {
    if (authority.key.empty() || read_file(folder / key_file(authority), mib) == authority.key)
        return;
    if (!has_own_key(authority)) throw Error(code::untrusted, "that is another authority's key");
    save_privately(folder, key_file(authority), authority.key);
}

Authority with_saved_key(Authority authority, const std::filesystem::path& folder) {
    if (authority.key.empty())
        authority.key = read_file(folder / key_file(authority), mib).value_or("");
    return authority;
}

Authority require_key(Authority authority, const std::filesystem::path& folder) {
    authority = with_saved_key(std::move(authority), folder);
    if (!authority.key.empty()) return authority;
    throw Error(code::no_authority_key,
                fmt::format("the authority's key is not in {}, and only coordinators have it",
                            folder.string()));
}

Authority for_journal(Authority authority) {
    if (fleet_level().writing >= 3) authority.key.clear();
    return authority;
}

}  // namespace poolshift::trust
