#pragma once

// These steps give a disk a new connection to the same image. QEMU puts an empty overlay on the
// source, copies that onto the source's own name, and pivots. The claim goes the way of a cutover
// that backs out, from `source` over `overlay` and `leaving` to `source`.
//
// The source keeps its name while the guest is suspended, since the overlay then stays empty. If
// the guest runs before the pivot, the source is fenced, and the ending takes over: it commits the
// overlay, and goes on with `reopen_committed`.

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

/// Tries to reopen all disks in one suspension. A failure is to be blamed on `current`, if set.
void reopen_disks(const std::vector<CutoverDisk*>& disks, CutoverDisk*& current);
/// Replaces a block commit that is ready, and compared, with the block copy that reopens the disk.
void reopen_committed(CutoverDisk& disk);

}  // namespace poolshift::agent
