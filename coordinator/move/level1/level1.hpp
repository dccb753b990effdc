#pragma once

// What a coordinator does only while the fleet is at level 1, or to end a cutover that began there.

#include "coordinator/move/methods/method.hpp"

namespace poolshift::level1 {

const MoveMethod& method(bool live, Method chosen);

/// A step toward lifting a throttle that is no longer wanted, or no longer in force.
std::optional<Decision> follow_throttle(const Decider& decider, const Placement& placement);
/// Lets a copy that was made from work snapshots go on without them.
void forget_rounds(CopyState& copy);
/// The pass that ends the copy: the agent's last diff, or the coordinator's own.
Pass final_pass(const MoveRecord& record);

Millis expected_pause(Method method, std::uint64_t image_size);
/// How long a precopy cutover would suspend the guest.
Millis estimate_pause(std::uint64_t image_size, const Backlog& backlog = {});
/// Write limits under which a round's backlog should fit the pause. Never above the disk's own.
IoLimits throttled_limits(const IoLimits& original, Millis spare_pause, int step);

}  // namespace poolshift::level1
