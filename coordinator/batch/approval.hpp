#pragma once

// A saved plan is run only as far as it still holds.

#include "coordinator/batch/planner.hpp"

namespace poolshift {

/// Returns what a plan rests on. Data and snapshots are left out, since they change all the time.
Details facts_of(const PlannedEntry& planned);

/// Returns the images that the plan moves. Adds a warning for each of `present` that it lacks.
std::vector<ImageSpec> only_approved(const std::vector<BatchEntry>& approved,
                                     const std::vector<ImageSpec>& present,
                                     std::vector<std::string>& warnings);

/// Refuses the entry if it differs from the plan's, and says how.
void refuse_if_changed(PlannedEntry& planned, const BatchEntry& approved);

}  // namespace poolshift
