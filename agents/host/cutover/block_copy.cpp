#include "agents/host/cutover/block_copy.hpp"

#include <fmt/core.h>

#include "agents/host/cutover/advance.hpp"
#include "agents/host/cutover/cutover.hpp"
#include "poolshift/support/units.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis suspended_poll{2};
constexpr Millis shortest_poll{5};
constexpr Millis longest_poll{100};
/// Parts that still differ after this many comparisons are compared with the guest suspended.
constexpr int running_looks = 3;
constexpr std::size_t differences_per_suspension = 64;
/// Without flushes, a write leaves librbd's cache only when it is old enough. The cache joins
/// neighbouring writes, so a part that the guest keeps writing to ages only in a suspension.
constexpr Millis longest_ageing = std::chrono::seconds(15);
/// QEMU does not flush a paused guest again, and by default librbd caches a write for 1 s.
constexpr Millis usual_ageing{1500};
constexpr int ageing_rounds = 3;
constexpr int most_restarts = 2;
/// A job in the background copies what it still lacks while the guest is suspended.
constexpr std::uint64_t backlog_in_suspension = 16 * mib;
constexpr int most_overruns = 3;

using Differences = std::vector<Difference>;

bool is_mirror(const CutoverDisk& disk) { return disk.request.overlay.id.empty(); }
/// Returns the image from which the block job copies.
Side copied_side(const CutoverDisk& disk) { return is_mirror(disk) ? Side::source : Side::overlay; }

/// The commit of a back-out is no such job: it must end, whatever has stopped the cutover.
bool in_background(const CutoverDisk& disk) {
    return disk.request.terms.background && disk.cutover.record().phase < Phase::ending;
}

/// After this error, the next attempt's job has synchronous writes.
[[noreturn]] void throw_outrun() {
    throw Error(code::outrun,
                "the guest wrote faster than a block copy in the background could follow");
}

/// Waits until the job is ready, and a background job's backlog is small enough for a suspension.
void await_ready(CutoverDisk& disk) {
    auto& cutover = disk.cutover;
    auto& hypervisor = cutover.host().hypervisor;
    auto& clock = cutover.host().clock;
    const auto report = disk.progress();
    Backlog backlog(clock.now());
    std::optional<std::uint64_t> bandwidth;
    for (auto poll = shortest_poll;; poll = std::min(2 * poll, longest_poll)) {
        const bool ready = is_ready(disk.live_in(cutover.guest().domain()));
        // A ready job copies only what the guest writes, so its bandwidth is not limited.
        if (const auto wanted = ready ? 0 : cutover.latest_request(disk.index).bandwidth;
            is_mirror(disk) && bandwidth != wanted) {
            hypervisor.set_bandwidth(disk.request.disk, wanted);
            bandwidth = wanted;
        }
        const auto progress = hypervisor.job_progress(disk.request.disk).value_or(JobProgress{});
        report({disk.job_followed ? 0 : progress.done});
        if (ready &&
            (!in_background(disk) || progress.total - progress.done <= backlog_in_suspension))
            return;
        if (in_background(disk) && backlog.is_outrun(progress, clock.now())) throw_outrun();
        clock.sleep(poll);
    }
}

/// Runs `work` with the guest suspended. Returns false if the suspension ended too soon.
bool fits_in_pause(Guest& guest, const std::function<void()>& work) {
    try {
        guest.suspended(work);
        return true;
    } catch (const Error& error) {
        if (error.code() != code::over_budget) throw;
        return false;
    }
}

/// A job in the background writes after a suspension's flush, perhaps only to a cache. So a
/// difference is real only if the suspension before found it too, with the same bytes in the
/// source.
std::optional<Differences> repeated_differences(CutoverDisk& disk, Differences found,
                                                Differences& earlier) {
    const auto before = std::exchange(earlier, found);
    std::erase_if(found, [&](const Difference& one) {
        return std::ranges::none_of(before, [&](const Difference& old) {
            return old.extent.offset == one.extent.offset && old.digest == one.digest;
        });
    });
    if (!found.empty()) return found;
    if (!before.empty() && ++disk.overruns >= most_overruns) throw_outrun();
    disk.cutover.host().clock.sleep(usual_ageing);
    return std::nullopt;
}

/// Compares the first few of `left` with the guest suspended, and returns the real differences.
/// Returns nothing if the suspension ended too soon, or another is needed to tell.
std::optional<Differences> compare_while_suspended(CutoverDisk& disk, const JobSides& sides,
                                                   Differences& left, Differences& earlier) {
    auto& guest = disk.cutover.guest();
    const auto end =
        left.begin() + std::ptrdiff_t(std::min(left.size(), differences_per_suspension));
    if (in_background(disk)) await_ready(disk);
    Differences found;
    const bool looked = fits_in_pause(guest, [&] {
        await_drained(disk);
        found = disk.cutover.storage().differences(sides, Differences(left.begin(), end),
                                                   [](const auto&) {});
        if (!found.empty()) guest.require_suspended();
    });
    if (!looked) return std::nullopt;
    if (in_background(disk) && !found.empty())
        return repeated_differences(disk, std::move(found), earlier);
    left.erase(left.begin(), end);
    return found;
}

/// Waits for librbd's cache to write out a disk that QEMU never flushes. The differences that this
/// returns may be real, or may still be in the cache.
Differences after_ageing(CutoverDisk& disk, const JobSides& sides, Differences left,
                         const OnProgress& progress) {
    auto& cutover = disk.cutover;
    auto& clock = cutover.host().clock;
    const auto keep_looking = [&](const std::function<void()>& before_look) {
        for (const auto end = clock.now() + longest_ageing; !left.empty() && clock.now() < end;) {
            clock.sleep(longest_poll);
            before_look();
            left = cutover.storage().differences(sides, left, progress);
        }
    };
    for (int round = 0; round < ageing_rounds; ++round) {
        keep_looking([&] { progress({}); });
        if (left.empty()) break;
        fits_in_pause(cutover.guest(), [&] { keep_looking([&] { await_drained(disk); }); });
    }
    return left;
}

/// QEMU will connect afresh, and can do nothing else until the monitors and the pool answer.
void require_reachable(CutoverDisk& disk) {
    require_answer(*disk.cutover.host().open_storage({}), disk.request.destination);
}

[[noreturn]] void throw_mismatch(CutoverDisk& disk, const Difference& first) {
    const auto where =
        fmt::format("the copy differs from the guest's disk at byte {}", first.extent.offset);
    if (disk.live_in(disk.cutover.guest().domain()).unflushed) {
        throw Error(code::unflushed_cache,
                    where + ", and with cache='unsafe' the difference may be in librbd's cache",
                    "The source is intact. Move again with a --max-pause that is 3s longer "
                    "than the guest's rbd_cache_max_dirty_age, or with the guest stopped.");
    }
    throw Error(code::data_mismatch, where,
                "The source is intact. Check the destination pool's health and who writes "
                "to it, then move again.");
}

}  // namespace

/// A part that was once seen equal stays equal, since QEMU writes to both sides. A part that
/// differs may only have had a write in flight, so it is compared again.
Differences real_differences(CutoverDisk& disk, const JobSides& sides, const OnProgress& progress) {
    auto& cutover = disk.cutover;
    auto& clock = cutover.host().clock;
    // The flush makes the image's tables show every write since the job's start.
    if (sides.format != DiskFormat::raw) cutover.guest().flush();
    auto left = cutover.storage().differences(sides, std::nullopt, progress);
    if (disk.live_in(cutover.guest().domain()).unflushed)
        return after_ageing(disk, sides, std::move(left), progress);
    Differences earlier;
    for (int looks = 0; !left.empty(); ++looks) {
        progress({});
        if (looks >= running_looks) {
            if (auto found = compare_while_suspended(disk, sides, left, earlier);
                found && !found->empty())
                return *found;
        } else if (sides.format == DiskFormat::qcow2) {
            // Nothing else makes QEMU store the destination's tables.
            cutover.guest().flush();
        }
        if (left.empty()) break;
        clock.sleep(longest_poll);
        left = cutover.storage().differences(sides, left, progress);
    }
    return {};
}

void start_job(CutoverDisk& disk, std::string_view effect, const Location& to) {
    const auto& request = disk.request;
    const CopyOptions options{
        !is_mirror(disk), !in_background(disk),
        is_mirror(disk) ? disk.cutover.latest_request(disk.index).bandwidth : 0,
        to.image.pool.cluster == request.source.pool.cluster};
    disk.cutover.guest().while_suspended([&](const Domain& domain) {
        disk.require_on(domain, copied_side(disk));
        const auto& below = disk.live_in(domain).backing;
        require(
            !request.reopens() || (!below.empty() && disk.side_of(below.front()) == Side::source),
            "the disk was given another image");
        disk.job_started = true;
        disk.change_qemu(effect, [&](BlockJobs& jobs) {
            jobs.start_copy(request.disk, disk.record.original, to, options);
        });
    });
}

bool is_ready(const Disk& live) {
    require(live.job.has_value(), "the block copy failed or was aborted");
    return live.job && live.job->ready;
}

void start_copy(CutoverDisk& disk) {
    auto& cutover = disk.cutover;
    const auto& request = disk.request;
    const bool in_place = request.relocation.in_place();
    const auto domain = cutover.guest().domain();
    disk.require_on(domain, copied_side(disk));
    disk.require_no_job();
    disk.recheck_destination(0);
    disk.job_followed = false;
    if (request.terms.shared) {
        require(disk.live_in(domain).read_only, "the disk became writable");
        // The coordinator fences a shared source once all copies are ready.
        require(cutover.storage().find(request.relocation.from) == request.source,
                "the source no longer has its name");
    } else {
        require(!in_place || !is_mirror(disk), "the disk became unfit for an overlay");
        disk.record.status.proof.clear();
        cutover.save();
        if (disk.claim().synced_at != 0)
            disk.change_claim([](Claim& claim) { claim.synced_at = 0; });
        in_place ? unpublish_copy(disk)
                 : disk.effect("publish", [&] { publish(cutover.storage(), request); });
    }
    require_reachable(disk);
    cutover.guest().suspended(
        [&] { start_job(disk, "start-copy", in_place ? disk.staging() : request.relocation.to); });
}

void follow_copy(CutoverDisk& disk) {
    auto& cutover = disk.cutover;
    if (disk.holds_claim()) {
        disk.note_destination_node();
        const bool noted = disk.try_to_note_qemu_on(disk.request.destination);
        // The unfinished copy must not keep its name for as long as QEMU is stalled.
        unpublish_copy(disk);
        if (!noted) disk.note_qemu_on(disk.request.destination);
    }
    disk.job_started = true;
    // libvirt starts the job on the disk's top layer, which may by then be someone's snapshot.
    disk.require_on(cutover.guest().domain(), copied_side(disk));
    await_ready(disk);
    // QEMU sees no holes without fast-diff, or through encryption, and writes them all.
    if (is_mirror(disk)) {
        disk.effect("free-zero-objects", [&] {
            cutover.storage().free_zero_objects(copy_sides(disk.request), disk.progress());
        });
    }
    disk.change_claim([&](Claim& claim) { claim.synced_at = cutover.storage().time_of_day(); });
    disk.job_followed = true;
}

void unpublish_copy(CutoverDisk& disk) {
    disk.effect("unpublish", [&] { withdraw(disk.cutover.storage(), disk.request); });
    // The resumer may still have to watch the other disks of a reopen.
    if (!disk.request.reopens()) disk.cutover.host().resumer.leave_name(disk.request.disk.domain);
}

/// In a move in place, the guest must pivot with a job that was started by the volume's name, and
/// anyone may open that name meanwhile. So one suspension ends the job that has made the copy
/// whole, publishes the copy, and starts the next job.
void copy_by_name(CutoverDisk& disk) {
    auto& cutover = disk.cutover;
    require_reachable(disk);
    // While the claim says `opening`, the guest cannot be evacuated. So the wait comes before that.
    cutover.guest().require_no_layer_commit();
    disk.job_followed = false;
    // The guest's next QEMU can look just like this one. Only the claim shows that the guest has
    // not been started again, so starts are refused from before the claim is checked.
    const auto under_way = cutover.host().calls.add(disk.request.disk.domain);
    disk.change_claim([](Claim& claim) { claim.opening = true; });
    auto& resumer = cutover.host().resumer;
    const auto& uuid = disk.request.disk.domain;
    try {
        cutover.guest().suspended([&] {
            await_drained(disk);
            disk.abort_job();
            const auto deadline = cutover.host().clock.now() + cutover.guest().max_pause();
            // A guest that its owner has paused leaves the copy whole, however long this takes.
            resumer.watch_name(uuid, disk.request.source, deadline,
                               deadline + std::chrono::days(1));
            cutover.guest().require_suspended();
            disk.effect("publish", [&] { publish(cutover.storage(), disk.request); });
            start_job(disk, "start-copy-by-name", disk.request.relocation.to);
            resumer.leave_name(uuid);
        });
    } catch (const Error& error) {
        // The guest runs again, and the copy falls behind.
        if (error.outcome() == Outcome::known &&
            cutover.storage().find(disk.request.relocation.from) == disk.request.destination &&
            disk.claim().holder == Holder::agent)
            unpublish_copy(disk);
        throw;
    }
}

void check_copy(CutoverDisk& disk) {
    if (is_mirror(disk)) {
        // The fence comes before the comparison, since QEMU does not mirror other clients' writes.
        disk.fence_source();
        disk.recheck_source();
    }
    Differences found;
    disk.effect("check-copy",
                [&] { found = real_differences(disk, copy_sides(disk.request), disk.progress()); });
    if (found.empty()) {
        disk.record.status.proof = is_mirror(disk) ? "mirrored" : disk.record.source_digest;
        return disk.cutover.save();
    }
    const bool unflushed = disk.live_in(disk.cutover.guest().domain()).unflushed.has_value();
    if (in_background(disk) && unflushed) throw_outrun();
    if (!std::ranges::all_of(found, &Difference::in_zeros) || (disk.job_restarts > 0 && unflushed))
        throw_mismatch(disk, found.front());
    require(disk.job_restarts++ < most_restarts,
            "the copy kept differing where one side has zeros");
    // librbd may skip or trim a discard. A new job writes what the guest reads now.
    disk.abort_job();
}

void await_coordinator(CutoverDisk& disk) {
    auto& cutover = disk.cutover;
    disk.record.status.awaiting = true;
    for (; !cutover.latest_request(disk.index).terms.proceed;
         cutover.host().clock.sleep(longest_poll)) {
        cutover.report();
        cutover.require_not_stopped();
        is_ready(disk.live_in(cutover.guest().domain()));
    }
    disk.record.request.terms.proceed = disk.record.status.committed = true;
    disk.record.status.proof = "compared by the coordinator";
}

void prepare_pivot(CutoverDisk& disk) {
    disk.note_persistent_xml();
    if (!disk.holds_claim()) return;
    const auto sides = copy_sides(disk.request);
    disk.require_past_writes(sides.top, sides.format);
    if (in_background(disk)) await_ready(disk);
    disk.require_room();
    // These checks come last to show that both pools answer: a suspension waits for guest writes.
    disk.recheck_source();
    disk.recheck_destination(1);
    // The volume's own name waits for the end of the cutover. If the agent and the job both ended
    // before the pivot, it would be on a copy that falls behind.
    if (disk.request.relocation.in_place()) return;
    disk.effect("publish", [&] { publish(disk.cutover.storage(), disk.request); });
}

void await_drained(CutoverDisk& disk) try {
    const auto& host = disk.cutover.host();
    for (bool drained = false;; host.clock.sleep(suspended_poll)) {
        disk.cutover.guest().while_suspended([&](const Domain& domain) {
            if (!is_ready(disk.live_in(domain))) return;
            const auto progress = host.hypervisor.job_progress(disk.request.disk);
            drained = progress && progress->done == progress->total;
        });
        if (drained) return;
    }
} catch (const Error& error) {
    if (error.code() == code::over_budget && in_background(disk) &&
        ++disk.overruns >= most_overruns)
        throw_outrun();
    throw;
}

}  // namespace poolshift::agent
