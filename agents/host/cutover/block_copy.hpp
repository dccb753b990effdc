#pragma once

// These steps run QEMU's block copy of one disk onto its destination, which ends every `Way`.
// advance.hpp has their order.

#include "agents/host/cutover/disk.hpp"

namespace poolshift::agent {

/// Starts the job with the guest suspended, since a QEMU without commit 0f51f9c3420b ("mirror: Fix
/// missed dirty bitmap writes during startup") can lose a write that is made while a job starts.
/// libvirt keeps the name that a job starts with, so the destination has its final name for that
/// moment. In a move in place, this job uses the staging name: see `copy_by_name`.
void start_copy(CutoverDisk& disk);
/// Makes the call that starts the job. The guest must be suspended.
void start_job(CutoverDisk& disk, std::string_view effect, const Location& to);
void follow_copy(CutoverDisk& disk);
void copy_by_name(CutoverDisk& disk);
void unpublish_copy(CutoverDisk& disk);
/// Compares what the job has copied, and puts the proof into the disk's status. If only zeros
/// differ, it aborts the job so that another is started. Throws `data-mismatch` otherwise.
void check_copy(CutoverDisk& disk);
void await_coordinator(CutoverDisk& disk);
/// Checks both images again, and gives the destination its final name.
void prepare_pivot(CutoverDisk& disk);

/// Returns where the job's target really differs from the guest's disk. The job must be ready.
std::vector<Difference> real_differences(CutoverDisk& disk, const JobSides& sides,
                                         const OnProgress& progress);

/// Returns whether libvirt calls the job ready: equal counters are not enough. Throws if the job
/// has vanished, which is no sign of success.
bool is_ready(const Disk& live);
/// Waits until the job is ready and its counters are equal. The guest must be suspended. A
/// synchronous copy hides its target's errors from the guest, and only the counters show them.
void await_drained(CutoverDisk& disk);

}  // namespace poolshift::agent
