#pragma once

// The level is the one number that fixes the format of every record and message, for every role.

#include <cstdint>
#include <string_view>

#include "poolshift/support/fields.hpp"

namespace poolshift {

struct LevelRange {
    int oldest = 1;
    int newest = 1;

    bool holds(int level) const { return oldest <= level && level <= newest; }
};

std::string_view version();
/// Returns the levels that this program can read and write.
LevelRange supported_levels();

//  settled at N --finalize--> oldest N, level N+1, writing N+1 --all rewritten--> settled at N+1
//                                  ^ cancel        | downgrade enable
//                                  |               v
//  settled at N <-all rewritten- oldest N, level N+1, writing N <--downgrade enable-- (N+1)
struct FleetLevel {
    /// No record is above this.
    int level = 1;
    /// No record is below this.
    int oldest = 1;
    int writing = 1;
    /// The generation grows with each change, so that an old message cannot undo a change.
    std::uint64_t generation = 0;

    bool settled() const { return oldest == level; }
    bool downgrading() const { return writing < level; }
};
POOLSHIFT_FIELDS(FleetLevel, level, oldest, writing, generation)

/// Throws `unsupported-level` unless a program of that range can read all that the fleet holds.
/// `who` names the program in the message.
void require_level(const FleetLevel& fleet, LevelRange range, std::string_view who);

/// Returns the level that this process last heard of. Until then, it writes its oldest level.
FleetLevel fleet_level();
/// Throws if this program cannot run at that level. Ignores a level that is out of date.
void adopt_level(const FleetLevel& level);

}  // namespace poolshift
