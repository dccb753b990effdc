#pragma once

#include "coordinator/journal/moves.hpp"
#include "poolshift/model/claim.hpp"

namespace poolshift {

/// An operator's rescue of the move's disk, and of the guest's other disks in the same cutover.
/// The move may have ended. Those that need attention go on.
void recover_guest(MoveJournal& journal, Rescue rescue, const std::string& id,
                   const RecoverRequest& request, const Order& order);

}  // namespace poolshift
