#include "lib/ceph/old_library.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/ceph/ceph.hpp"
#include "poolshift/support/files.hpp"
#include "poolshift/support/text.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::ceph {
namespace {

/// librados does not tell its last number, so those of Ceph 19 and 20 may or may not be too old.
constexpr Release last_major_in_doubt = 20;
constexpr auto newer_library =
    "Install librados2 and librbd1 of Ceph 19.2.6, 20.2.4 or later, or run poolshift's container "
    "images, which have them.";

/// A key is the base64 of its type, which is 2 here, and of 42 more bytes. Its last = may be
/// missing.
bool is_aes256k(std::string_view word) { return word.starts_with("Ag") && word.size() >= 59; }

/// One such key keeps an old librados from reading the whole keyring.
std::optional<std::string> place_of_new_key(const Cluster& cluster) {
    if (const auto key = cluster.setting("key"); !key.empty())
        return is_aes256k(key) ? std::optional<std::string>("the key") : std::nullopt;
    if (const auto path = cluster.keyring()) {
        const auto text = read_file(*path, 16 * mib).value_or("");
        if (std::ranges::any_of(split(text, "= \t\r\n"), is_aes256k)) return "a key in " + *path;
    }
    return std::nullopt;
}

}  // namespace

std::optional<Problem> blame_on_library(const Cluster& cluster, std::string_view user, int result) {
    const auto major = librbd_release() / 1000 % 1000;
    const bool unreadable = result == -EIO || result == -EINVAL;
    if (major > last_major_in_doubt || (!unreadable && result != -EACCES)) return std::nullopt;
    const auto place = place_of_new_key(cluster);
    if (place && unreadable) {
        return Problem{code::bad_config,
                       fmt::format("this librados, of Ceph {}, is too old for the cluster '{}': "
                                   "{} is of the type aes256k",
                                   major, cluster.name(), *place),
                       newer_library};
    }
    // The monitors do not tell a client that they refuse why they do.
    if (place || unreadable) return std::nullopt;
    return Problem{
        code::no_access,
        fmt::format("the Ceph cluster '{}' refuses the login of {}, whose key is wrong, or of the "
                    "old type aes where only aes256k is allowed",
                    cluster.name(), user),
        fmt::format("Check the Ceph user's key, and auth_allowed_ciphers in `ceph mon dump`. This "
                    "librados is of Ceph {}. For a key of the type aes256k: {}",
                    major, newer_library)};
}

}  // namespace poolshift::ceph
