#pragma once

#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

/// Returns a route whose destination is the source's own name, and which has no copy.
Planned plan_reconnect(const MoveRequest& request, const Planning& planning);

/// Returns such a route for a clone that is to get the parent in `copying`, and then reads the
/// pools `ancestors`. Returns nothing if the clone has to be copied instead.
std::optional<Planned> plan_following(MoveRequest request, const Route& copying,
                                      const ImageInfo& image,
                                      const std::vector<PoolSpec>& ancestors,
                                      const Planning& planning);

}  // namespace poolshift
