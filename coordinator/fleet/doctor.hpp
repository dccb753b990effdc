#pragma once

#include "coordinator/fleet/members.hpp"
#include "poolshift/config/config.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Tries all that a move will need of Ceph and of each member. It changes nothing.
HealthReport examine(const Config& config, Members& members, PoolReader& storage, Time now);

}  // namespace poolshift
