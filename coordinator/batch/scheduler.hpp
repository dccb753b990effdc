#pragma once

// Which moves may go on now. It does no I/O, and takes time in proportion to the unfinished moves.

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
    /// Under these five a move still copies, up to its cutover.
    maintenance,
    window,
    /// Its hand-over asks first, and its workflow is not to be asked yet, or is.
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
    /// The moves that have a worker.
    std::set<std::string> working{};
    /// By an image's path: the host that was last seen with it and cannot be asked, and the host in
    /// maintenance that has it open.
    std::map<std::string, Problem> absent{};
    std::map<std::string, std::string> in_maintenance{};
};

struct Schedule {
    std::vector<std::string> start{};
    /// Also of moves that have a worker, which is to heed it.
    std::map<std::string, Hold> holds{};
    /// For a move that shares its cutover, the moves of the guest's other disks.
    std::map<std::string, std::vector<std::string>> together{};
};

constexpr bool lets_copy(Hold hold) {
    return hold >= Hold::maintenance && hold <= Hold::other_disks;
}

Schedule schedule(const Unfinished& jobs, const Conditions& conditions);
Problem explain(Hold hold, const MoveRecord& move, const Unfinished& jobs,
                const Conditions& conditions);

}  // namespace poolshift
