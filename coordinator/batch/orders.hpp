#pragma once

// These are an operator's orders for a batch. Each changes the batch and its moves in one write.

#include "coordinator/batch/planner.hpp"
#include "coordinator/journal/journal.hpp"

namespace poolshift {

void refuse_if_taken(BatchEntry& entry, const MoveJournal& moves);
void add_left_out(std::vector<PlannedEntry>& planned, const BatchRequest& request);

/// Returns the batch's id. If an unfinished batch has the same request, no new batch is made.
std::string submit_batch(Journal& journal, const BatchRequest& request, const Order& order,
                         const Planning& planning);

/// Retries the batch's moves that need attention, and plans anew each image that was refused, has
/// failed or was cancelled.
void retry_batch(Journal& journal, const std::string& id, const Order& order,
                 const Planning& planning);

void cancel_batch(Journal& journal, const std::string& id, const Order& order);
void pause_batch(Journal& journal, const std::string& id, const Order& order, bool paused);
void limit_batch(Journal& journal, const std::string& id, const Order& order, const Limit& limit);
/// A batch that has ended keeps the window for a retry.
void reschedule_batch(Journal& journal, const std::string& id, const Order& order,
                      const std::string& window);

}  // namespace poolshift
