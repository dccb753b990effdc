#pragma once

#include "coordinator/fleet/issuer.hpp"
#include "coordinator/fleet/members.hpp"
#include "coordinator/records/hand_over.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

using ClusterReleases = std::function<std::vector<Release>(const std::string& cluster)>;

/// Tries all that a move will need of Ceph and of each member. It changes nothing.
HealthReport examine(const Config& config, Members& members, const Issuer& issuer,
                     const std::vector<Workflow>& workflows, PoolReader& storage,
                     const ClusterReleases& releases, Time now);

}  // namespace poolshift
