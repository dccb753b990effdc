#pragma once

// The rules by which the fleet's level changes. They do no I/O, and each throws why it cannot.
// The level is never worked out from who the members are: a member that is away, or removed,
// would otherwise move it, and could then not come back.

#include <vector>

#include "poolshift/model/messages.hpp"

namespace poolshift {

/// One step up, if every member supports that.
FleetLevel finalized(FleetLevel levels, const std::vector<Member>& members);
/// Writes the level below from now on. The level itself drops when it settles.
FleetLevel downgrading(FleetLevel levels, int to, const std::vector<Member>& members);
FleetLevel downgrade_cancelled(FleetLevel levels);
/// Once every record, the agents' too, is at the level being written.
FleetLevel settled(FleetLevel levels);

}  // namespace poolshift
