#include "poolshift/model/peer.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/error.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {

void require_unrevoked(const Peer& peer, const std::vector<Revocation>& revoked) {
    // A token is valid for as long as its invitation, and removing a member withdraws that.
    if (peer.role == Role::joining) return;
    for (const auto& one : revoked) {
        if (one.name != peer.name || peer.issued > one.at || peer.key == one.rejoined) continue;
        throw Error(
            code::forbidden,
            fmt::format("{} was removed from the fleet at {}", peer.name, to_string(one.at)),
            "Enrol it again with `poolshift token` and `poolshift join`.");
    }
}

void require_role(const Peer& peer, const std::vector<Role>& roles) {
    if (std::ranges::count(roles, peer.role) > 0) return;
    std::vector<std::string> wanted;
    for (const auto role : roles) wanted.emplace_back(name_of(role));
    throw Error(code::forbidden,
                fmt::format("{} has the role {}, and this needs {}", peer.name, name_of(peer.role),
                            join(wanted, " or ")),
                "Use an identity of that role.");
}

}  // namespace poolshift
