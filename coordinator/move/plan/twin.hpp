#pragma once

#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

/// Plans the proof of a copy that Glance has made in another cluster. Glance keeps each image's
/// location, and has no call to change one, so only its own copy can serve.
Planned plan_proof(const ResolvedRequest& request, const Planning& planning);

}  // namespace poolshift
