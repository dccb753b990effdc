#pragma once

// What each disk needs next on the way to its pivot. ending.hpp has the way back. This does no I/O.

#include "agents/host/cutover/ending.hpp"
#include "agents/host/cutover/record.hpp"

namespace poolshift::agent {

/// - `overlay`: The agent copies the rest of the source under an overlay, and QEMU then copies
/// that.
/// - `mirror`: QEMU copies the whole disk.
/// - `shared`: The same, for one of several guests that read the image. A block copy begins by
///   zeroing its target, so none may pivot until the coordinator says that all are ready.
enum class Way { overlay, mirror, shared };

Way way_of(const CutoverRequest& request);

struct Progress {
    Phase phase = Phase::mirroring;
    Way way = Way::overlay;
    DataIn data = DataIn::source;

    /// What libvirt says.
    Side live = Side::elsewhere;
    JobKind job = JobKind::none;
    bool ready = false;
    /// In a move in place, the job has opened the copy by its staging name.
    bool by_staging_name = false;

    /// What the agent has done.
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
    /// Fences the source. One call then puts the overlays on all such disks.
    add_overlay,
    /// Notes QEMU's connection to the overlay, and that the overlay lies on the source.
    check_overlay,
    /// Copies and proves what has changed in the source, which stands still.
    copy_rest,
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
    withdraw,
    /// The commit point. One suspension serves all such disks.
    pivot,
    note_switched,
    /// These two make all of the guest's disks back out.
    job_is_gone,
    job_is_anothers,
    /// The disk needs nothing more in this phase.
    done,
};

Advance next_advance(const Progress& disk);

/// Tells whether a job in the background will ever catch up with the guest.
class Backlog {
public:
    explicit Backlog(Time start) : start_(start), least_at_(start) {}

    /// True once the job has copied for long without getting nearer to its end.
    bool is_outrun(const JobProgress& progress, Time now);

private:
    Time start_;
    Time least_at_;
    std::optional<std::uint64_t> least_;
    std::uint64_t done_ = 0;
    int looks_with_work_ = 0;
};

}  // namespace poolshift::agent
