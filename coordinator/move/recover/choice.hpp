#pragma once

// An operator's choice ends a move whose images have diverged.

#include "coordinator/fleet/hosts.hpp"
#include "coordinator/journal/moves.hpp"
#include "poolshift/cutover/claim.hpp"
#include "poolshift/cutover/rescue.hpp"

namespace poolshift {

struct Recovery {
    MoveJournal& journal;
    Hosts& hosts;
    Rescue rescue;
    Order order;
};

/// Returns whether the move has stopped where only an operator can tell which image to keep.
bool awaits_choice(const MoveRecord& move);

/// Throws if the chosen image cannot be kept.
void check_choice(const Recovery& recovery, const MoveRecord& move, Kept kept);

/// Gives the kept image its name, points the definitions at it, trashes the others, and fails the
/// move. The move must have no open claim. The call can be repeated after a crash.
void keep_only(const Recovery& recovery, const MoveRecord& move, Kept kept);

}  // namespace poolshift
