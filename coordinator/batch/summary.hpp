#pragma once

// What a batch would take, for those who have to approve it.

#include "coordinator/batch/planner.hpp"

namespace poolshift {

/// `history` has the latest moves, which the estimate of the time rests on.
BatchPlan summarise(const std::vector<PlannedEntry>& planned, const Planning& planning,
                    const std::vector<MoveRecord>& history, std::uint64_t fleet_bandwidth);

}  // namespace poolshift
