#include "agents/host/cutover/advance.hpp"

#include <algorithm>

namespace poolshift::agent {
namespace {

constexpr int most_pivots = 3;
constexpr Millis shortest_race = std::chrono::seconds(20);
/// A job whose destination is down stands still. Only polls that show progress count, so that such
/// a job is not made synchronous, which would make the guest wait for the destination.
constexpr int least_looks_with_work = 10;

Advance copy_by_qemu(const Progress& disk) {
    if (disk.job == JobKind::none) {
        // A second copy, or a late one, could zero a shared image under guests that have switched.
        const bool has_had_one =
            disk.job_started || (disk.way == Way::shared && disk.libvirt_in_doubt);
        return has_had_one ? Advance::job_is_gone : Advance::start_copy;
    }
    if (disk.job != JobKind::copy) return Advance::job_is_foreign;
    if (!disk.job_followed) return Advance::follow_copy;
    if (disk.by_staging_name) return Advance::copy_by_name;
    if (disk.proved) return Advance::done;
    return disk.way == Way::shared ? Advance::await_coordinator : Advance::compare;
}

/// Before the commit point, all disks go forward or none does. After it, a disk that cannot go on
/// backs out alone, and the others go forward.
Advance switch_over(const Progress& disk) {
    if (disk.live == Side::destination)
        return disk.data == DataIn::destination ? Advance::done : Advance::note_switched;
    if (disk.job != JobKind::copy || !disk.ready || disk.failed_pivots >= most_pivots)
        return disk.committed ? Advance::done : Advance::job_is_gone;
    // While the claim allows a pivot, a rescuer cannot tell on which side the guest has gone on.
    return disk.data == DataIn::switching && !disk.libvirt_in_doubt ? Advance::revert_claim
                                                                    : Advance::pivot;
}

}  // namespace

Way way_of(const CutoverRequest& request) {
    if (request.terms.shared) return Way::shared;
    if (request.reopens()) return Way::reopen;
    return request.method == Method::precopy ? Way::overlay : Way::mirror;
}

Advance next_advance(const Progress& disk) {
    if (disk.way == Way::reopen) {
        // Whatever a first try has left undone is for the ending.
        const bool untried =
            disk.data == DataIn::source && !disk.libvirt_in_doubt && !disk.committed;
        return disk.phase == Phase::mirroring && untried ? Advance::reopen : Advance::done;
    }
    if (disk.phase == Phase::switching) return switch_over(disk);
    if (disk.way != Way::overlay)
        return disk.phase == Phase::mirroring ? copy_by_qemu(disk) : Advance::done;
    switch (disk.phase) {
        case Phase::overlaying:
            if (disk.live != Side::overlay)
                return disk.copy_swept ? Advance::add_overlay : Advance::sweep_copy;
            return disk.overlay_checked ? Advance::done : Advance::check_overlay;
        case Phase::copying: return disk.rest_copied ? Advance::done : Advance::copy_rest;
        case Phase::converging: return copy_by_qemu(disk);
        default: return Advance::done;
    }
}

bool Backlog::is_outrun(const JobProgress& progress, Time now) {
    // QEMU counts nothing while it zeroes the target and maps the source.
    if (progress.done == 0) return false;
    if (std::exchange(done_, progress.done) != progress.done) ++looks_with_work_;
    if (const auto left = progress.total - progress.done; !least_ || left < *least_) {
        least_ = left;
        least_at_ = now;
        looks_with_work_ = 0;
    }
    // A burst of writes must not undo hours of copying.
    return looks_with_work_ >= least_looks_with_work &&
           now - least_at_ > std::max<Millis>(shortest_race, (least_at_ - start_) / 2);
}

}  // namespace poolshift::agent
