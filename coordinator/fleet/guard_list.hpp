#pragma once

#include <vector>

#include "coordinator/records/retired.hpp"

namespace poolshift {

/// The list is bounded, since every agent gets it with each change. A name that has dropped off the
/// list still cannot be opened, but libvirt's error is less helpful.
inline constexpr std::size_t max_guarded_names = 2000;

/// Returns the names on which no guest may start, on any host.
GuardList guard_list(ClusterMap clusters, const std::vector<MoveRecord>& unfinished,
                     const RetiredIndex& retired, std::size_t names = max_guarded_names);

}  // namespace poolshift
