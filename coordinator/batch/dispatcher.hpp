#pragma once

#include <mutex>

#include "coordinator/batch/estimate.hpp"
#include "coordinator/batch/scheduler.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/move/decide/decide.hpp"
#include "coordinator/move/plan/room.hpp"

namespace poolshift {

/// Says which moves are due a worker, and why the others wait.
class Dispatcher {
public:
    Dispatcher(const Journal& journal, Clock& clock) : journal_(journal), clock_(clock) {}

    /// Returns the moves that are due a worker now. Each counts as working until `finished` is
    /// called for it. `absent` becomes Conditions::absent.
    std::vector<std::string> due(const MoveLimits& limits,
                                 std::map<std::string, Problem> absent = {});
    void finished(const std::string& id);
    Permit permit(const std::string& id) const;

    /// Checks how full the moves' destination pools are. Only one thread may call this.
    void look_at_pools(PoolReader& storage, std::size_t full_percent);
    /// See RecentWrites::promised.
    Promises promised(const std::string& before = {}) const;
    /// Starts no more cutovers, and says whether none is under way.
    bool wind_down();

    Job describe(const MoveRecord& move) const;
    Batch describe(const BatchRecord& given) const;
    /// Returns the open hand-overs, except those that still wait for their turn.
    std::vector<std::string> due_hand_overs() const;
    /// Describes all unfinished batches and single moves as if they were one batch.
    Batch activity() const;
    /// Adds to each entry why its move waits.
    void explain(std::vector<BatchEntry>& entries) const;

private:
    std::optional<Problem> waiting(const MoveRecord& move, const Unfinished& jobs) const;
    void add_moves(Batch& batch, const Unfinished& jobs) const;
    void note_paces(const Unfinished& jobs);

    const Journal& journal_;
    Clock& clock_;
    /// This lock is taken after the journal's.
    mutable std::mutex mutex_;
    Conditions conditions_;
    std::map<std::string, Hold> holds_;
    std::map<std::string, std::vector<std::string>> together_;
    std::map<std::string, Pace> paces_;
    Time paced_{};
    RecentWrites writes_;
    Spaces spaces_;
    Time spaces_seen_{};
    bool stopping_ = false;
};

}  // namespace poolshift
