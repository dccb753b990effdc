#pragma once

#include "coordinator/move/recover/choice.hpp"

namespace poolshift {

/// Rescues the move's disk, and the guest's other disks in the same cutover, for an operator. The
/// move may have ended. Moves that need attention are retried.
void recover_guest(const Recovery& recovery, const std::string& id, const RecoverRequest& request);

}  // namespace poolshift
