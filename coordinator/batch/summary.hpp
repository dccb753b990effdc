#pragma once

// A summary tells those who have to approve a batch what it would take.

#include "coordinator/batch/planner.hpp"

namespace poolshift {

/// `history` has the latest moves, which the estimate of the time rests on.
BatchPlan summarise(const std::vector<PlannedEntry>& planned, const Planning& planning,
                    const std::vector<MoveRecord>& history, std::uint64_t fleet_bandwidth);

}  // namespace poolshift
