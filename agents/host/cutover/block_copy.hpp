#pragma once

// QEMU's block copy of one disk onto its destination, which every method ends with.

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

/// Starts it, with the guest suspended: some QEMUs lose a write that is made while a job starts.
void start_copy(CutoverDisk& disk, CopyDepth depth);
void await_ready(CutoverDisk& disk, CopyDepth depth);

/// Starts it unless it runs, and returns once it is ready. The destination has its final name only
/// for the moment in which the job starts, because libvirt keeps that name.
/// In a move in place that is the volume's own name, so an earlier job first makes the copy whole.
void bring_in_sync(CutoverDisk& disk, CopyDepth depth);
/// Compares what the job has copied, and gives the disk's status that digest. Throws
/// `data-mismatch`.
void check_copy(CutoverDisk& disk, CopyDepth depth, const std::string& digest);
/// Looks at both images again, and gives the destination its final name.
void publish_checked(CutoverDisk& disk);

/// Where the target of the job, which is ready, really differs from the guest's disk.
std::vector<Difference> real_differences(CutoverDisk& disk, const JobSides& sides,
                                         const OnProgress& progress);

/// Only libvirt's word counts: equal counters are not "ready", and a job that has vanished has not
/// succeeded.
bool is_ready(const Disk& live);
/// With the guest suspended. A synchronous copy hides its target's errors from the guest, and
/// shows them only by counters that differ.
void await_drained(CutoverDisk& disk);

}  // namespace poolshift::agent
