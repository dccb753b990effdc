#pragma once

// Decides, with no I/O, each disk's next step towards its pivot. ending.hpp has the way back.

#include "agents/host/cutover/ending.hpp"
#include "agents/host/cutover/record.hpp"

namespace poolshift::agent {

/// - `overlay`: The agent copies the rest of the source, and QEMU then copies the overlay.
/// - `mirror`: QEMU copies the whole disk.
/// - `shared`: QEMU copies the whole disk for one of several guests that read the image. A block
///   copy first zeroes its target, so no guest may pivot until the coordinator says all are ready.
/// - `reopen`: QEMU copies an empty overlay onto the source, through a new connection.
enum class Way { overlay, mirror, shared, reopen };

Way way_of(const CutoverRequest& request);

struct Progress {
    Phase phase = Phase::mirroring;
    Way way = Way::overlay;
    DataIn data = DataIn::source;

    /// libvirt reports these fields.
    Side live = Side::elsewhere;
    JobKind job = JobKind::none;
    bool ready = false;
    /// In a move in place, the job has opened the copy by its staging name.
    bool by_staging_name = false;

    /// These fields say what the agent has done.
    bool copy_swept = false;
    bool overlay_checked = false;
    bool rest_copied = false;
    bool job_started = false;
    bool job_followed = false;
    bool proved = false;
    int failed_pivots = 0;
    bool libvirt_in_doubt = false;
    /// The pivot of some disk of the guest may have been asked for.
    bool committed = false;
};

enum class Advance {
    /// Notes the versions of the destination's objects, so that only the source is swept later.
    sweep_copy,
    /// Fences the source. One call then adds the overlays of all disks that are at this step.
    add_overlay,
    /// Notes QEMU's connection to the overlay, and checks that the overlay lies on the source.
    check_overlay,
    /// Copies and proves what has changed in the source, which stands still.
    copy_rest,
    /// Starts QEMU's block copy onto the destination, with the guest suspended.
    start_copy,
    /// Takes the final name from the unfinished copy again, and waits until the job is ready.
    follow_copy,
    /// In a move in place, ends the job, and starts another by the volume's own name.
    copy_by_name,
    /// Proves what the job has copied.
    compare,
    /// Waits until the coordinator says that the copies of all readers are ready and proved.
    await_coordinator,
    /// Takes the claim back from `switching`, since a suspension has ended before the pivot.
    revert_claim,
    /// Passes the commit point, and pivots. One suspension serves all disks that are at this step.
    pivot,
    /// Writes into the claim that QEMU has pivoted to the destination.
    note_switched,
    /// Takes all of a reopen's steps. One suspension serves all disks.
    reopen,
    /// Makes all disks back out, because this disk's block copy has failed or was aborted.
    job_is_gone,
    /// Makes all disks back out, because someone else has started a block job on this disk.
    job_is_foreign,
    /// The disk needs nothing more in this phase.
    done,
};

Advance next_advance(const Progress& disk);

/// Tells whether a job in the background will ever catch up with the guest.
class Backlog {
public:
    explicit Backlog(Time start) : start_(start), least_at_(start) {}

    /// Returns true once the job has copied for long without getting nearer to its end.
    bool is_outrun(const JobProgress& progress, Time now);

private:
    Time start_;
    Time least_at_;
    std::optional<std::uint64_t> least_;
    std::uint64_t done_ = 0;
    int looks_with_work_ = 0;
};

}  // namespace poolshift::agent
