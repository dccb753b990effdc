#pragma once

#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

/// Returns a route whose destination is the source's own name, and which has no copy.
Planned plan_reconnect(const MoveRequest& request, const Planning& planning);

}  // namespace poolshift
