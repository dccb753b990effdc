#pragma once

#include "coordinator/move/recover/choice.hpp"

namespace poolshift {

/// An operator's rescue of the move's disk, and of the guest's other disks in the same cutover.
/// The move may have ended. Those that need attention go on.
void recover_guest(const Recovery& recovery, const std::string& id, const RecoverRequest& request);

}  // namespace poolshift
