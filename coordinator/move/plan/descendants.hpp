#pragma once

// A client of a clone's descendant has the clone open with no watch, so it never hears that the
// clone has another parent.

#include "poolshift/model/attachment.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

std::vector<std::string> paths_of(const std::vector<Descendant>& descendants);
/// Returns whether a running guest names the descendant.
bool has_guest(const Descendant& descendant, const std::vector<HostReport>& hosts,
               const ClusterMap& clusters);
bool any_is_open(const std::vector<Descendant>& descendants, const std::vector<HostReport>& hosts,
                 const ClusterMap& clusters);

}  // namespace poolshift
