#pragma once

// These rules change the fleet's level. They do no I/O, and throw if a change is not allowed. The
// level is never worked out from who the members are: a member that is away, or removed, would
// otherwise move the level, and could then not come back.

#include <vector>

#include "poolshift/model/messages.hpp"

namespace poolshift {

/// Raises the level by one, if every member supports that.
FleetLevel finalized(FleetLevel levels, const std::vector<Member>& members);
/// Writes the level below from now on. The level itself drops when it settles.
FleetLevel downgrading(FleetLevel levels, int to, const std::vector<Member>& members);
FleetLevel downgrade_cancelled(FleetLevel levels);
/// Ends a change. Call it once every record, the agents' too, is at the level being written.
FleetLevel settled(FleetLevel levels);

}  // namespace poolshift
