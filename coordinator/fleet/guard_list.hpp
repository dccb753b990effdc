#pragma once

#include <vector>

#include "coordinator/records/retired.hpp"

namespace poolshift {

/// Every agent gets the list with each change. An older name cannot be opened either; libvirt
/// only says so less helpfully.
inline constexpr std::size_t max_guarded_names = 2000;

/// The names on which no guest may start, on any host.
GuardList guard_list(ClusterMap clusters, const std::vector<MoveRecord>& unfinished,
                     const RetiredIndex& retired);

}  // namespace poolshift
