#pragma once

// A client of a clone's descendant has the clone open with no watch, so it never hears that the
// clone has another parent.

#include "coordinator/fleet/hosts.hpp"
#include "poolshift/model/attachment.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

InventoryRequest readers_of(const ImageSpec& clone, const std::vector<Descendant>& descendants);
/// Returns whether a running guest names the descendant.
bool has_guest(const Descendant& descendant, const std::vector<HostReport>& hosts,
               const ClusterMap& clusters);
bool any_is_open(const std::vector<Descendant>& descendants, const std::vector<HostReport>& hosts,
                 const ClusterMap& clusters);

/// Throws `no-access` unless the guests of the clone and of its descendants can surely read the
/// pools of its new `ancestors`. There would be no cutover to back out of.
void require_access_to_follow(const ImageSpec& clone, const std::vector<Descendant>& descendants,
                              const std::vector<HostReport>& reports,
                              const std::vector<PoolSpec>& ancestors, PoolReader& storage,
                              Inspection& hosts);

}  // namespace poolshift
