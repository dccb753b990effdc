#pragma once

// QEMU's block copy of one disk onto its destination, which every way ends with. advance.hpp has
// the order of these steps.

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

/// With the guest suspended: some QEMUs lose a write that is made while a job starts. The
/// destination has its final name only for that moment, because libvirt keeps that name. In a move
/// in place that is the volume's own name, so a first job makes the copy whole under its other one.
void start_copy(CutoverDisk& disk);
void follow_copy(CutoverDisk& disk);
void copy_by_name(CutoverDisk& disk);
void take_name_away(CutoverDisk& disk);
/// Compares what the job has copied, and gives the disk's status its proof. Or it ends the job, so
/// that another is started. Throws `data-mismatch`.
void check_copy(CutoverDisk& disk);
void await_coordinator(CutoverDisk& disk);
/// Looks at both images again, and gives the destination its final name.
void prepare_pivot(CutoverDisk& disk);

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
