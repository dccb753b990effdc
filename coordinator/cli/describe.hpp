#pragma once

// These functions show jobs and plans as tables.

#include "coordinator/cli/table.hpp"
#include "coordinator/records/batch.hpp"

namespace poolshift::cli {

void add_error(std::vector<Row>& rows, const std::optional<Problem>& error);
std::string describe(const std::vector<Gap>& unchecked);
std::string describe(const Job& job);
std::string describe(const Batch& batch);
std::string describe(const Plan& plan);
std::string describe(const BatchPlan& plan, bool reconnects = false);
/// Returns a line for each entry of the batch.
std::string as_csv(const Batch& batch);
/// Lists who asked for what, and each change of state, in order of time.
std::string timeline(const std::vector<Order>& orders,
                     const std::vector<StateChange>& changes = {});
/// Returns each reason why some of the batch's moves wait for a worker.
std::vector<std::string> waits_of(const Batch& batch);
/// Returns text such as "3 of 10 complete, 1 failed".
std::string tally(const Batch& batch);

}  // namespace poolshift::cli
