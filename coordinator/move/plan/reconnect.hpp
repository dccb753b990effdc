#pragma once

#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

/// Returns a route whose destination is the source's own name, and which has no copy.
Planned plan_reconnect(const MoveRequest& request, const Planning& planning);

/// Returns what the guests of a clone in `home` need, if it is to get a parent in `parents`.
AccessRequest access_to_follow(const PoolSpec& home, const PoolSpec& parents);
/// Returns such a route for a clone that is to get the parent in `copying`, which will be in
/// `parents`. Returns nothing if the clone has to be copied instead.
std::optional<Planned> plan_following(MoveRequest request, const Route& copying,
                                      const PoolSpec& parents, const Planning& planning);

}  // namespace poolshift
