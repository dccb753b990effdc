#pragma once

#include <vector>

#include "coordinator/move/record.hpp"

namespace poolshift {

/// Whether guests must not start on this unfinished move's source.
bool guards_source(const MoveRecord& record);

/// The names on which no guest may start, on any host.
GuardList guard_list(ClusterMap clusters, const std::vector<MoveRecord>& unfinished,
                     const std::vector<Retired>& retired);

}  // namespace poolshift
