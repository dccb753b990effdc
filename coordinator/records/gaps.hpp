#pragma once

// What a proof or an audit could not see. Each report lists these beside what it checked.

#include <string>
#include <vector>

#include "poolshift/model/peer.hpp"

namespace poolshift {

/// `name` is stable across releases.
struct Gap {
    std::string name{};
    std::string detail{};
};
POOLSHIFT_FIELDS(Gap, name, detail)

/// The users of an image that neither the hosts' definitions nor its watchers would show.
std::vector<Gap> unseen_users(const std::vector<Revocation>& removed_hosts);
Gap absent_hosts(const std::vector<std::string>& hosts);
/// Nothing is known of their definitions. It must not be empty.
std::string describe_removed(const std::vector<Revocation>& hosts);

}  // namespace poolshift
