#pragma once

// The scheduler picks the moves that may go on. It does no I/O, and is linear in unfinished moves.

#include <map>
#include <set>

#include "coordinator/journal/moves.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift {

enum class Hold {
    paused,
    batch_paused,
    too_many_failures,
    pool_full,
    host_absent,
    /// Under the next five holds a move still copies, up to its cutover.
    maintenance,
    window,
    /// A hand-over that asks first waits for its `turn` to ask, and then for the `agreement`.
    turn,
    agreement,
    other_disks,
    parent,
    fleet_limit,
    pool_limit,
    host_limit,
};

struct Conditions {
    MoveLimits limits{};
    Time now{};
    std::set<PoolSpec> full_pools{};
    /// These moves have a worker.
    std::set<std::string> working{};
    /// Both maps are keyed by an image's path. `absent` tells of a host that was last seen with the
    /// image and cannot be asked. `in_maintenance` names the host that has it open.
    std::map<std::string, Problem> absent{};
    std::map<std::string, std::string> in_maintenance{};
};

struct Schedule {
    std::vector<std::string> start{};
    /// A move that has a worker can be held too, and the worker must heed that.
    std::map<std::string, Hold> holds{};
    /// For a move that shares its cutover, this lists the moves of the guest's other disks.
    std::map<std::string, std::vector<std::string>> together{};
};

constexpr bool lets_copy(Hold hold) {
    return hold >= Hold::maintenance && hold <= Hold::other_disks;
}

Schedule schedule(const Unfinished& jobs, const Conditions& conditions);
Problem explain(Hold hold, const MoveRecord& move, const Unfinished& jobs,
                const Conditions& conditions);

}  // namespace poolshift
