#pragma once

// A gap is something that a proof or an audit did not check. Each report lists its gaps.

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

/// Returns gaps for the users of an image that neither definitions nor watchers would show.
std::vector<Gap> unseen_users(const std::vector<Revocation>& removed_hosts);
Gap absent_hosts(const std::vector<std::string>& hosts);
/// Says that the definitions on these removed hosts are unknown. `hosts` must not be empty.
std::string describe_removed(const std::vector<Revocation>& hosts);

}  // namespace poolshift
