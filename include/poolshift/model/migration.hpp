#pragma once

// Release 0.1 stored its records at level 1. No fleet runs at that level, but they are still read.

#include <string_view>

#include "poolshift/model/levels.hpp"

namespace poolshift {

/// Returns the levels that a fleet has once it has left level 1.
FleetLevel migrated(FleetLevel levels);

/// Throws `unsupported-level` if this record of a coordinator or an agent is about a cutover of
/// level 1 that has not ended. Only a version that has that level's engine can end it.
void require_no_level_1_cutover(std::string_view record);

}  // namespace poolshift
