#include "agents/host/cutover/block_copy.hpp"

#include <fmt/core.h>

#include "agents/host/cutover/cutover.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis suspended_poll{2};
constexpr Millis shortest_poll{5};
constexpr Millis longest_poll{100};
/// What differs after this many looks under the running guest is looked at with it suspended.
constexpr int running_looks = 3;
constexpr std::size_t differences_per_suspension = 64;
/// Without flushes, a write leaves librbd's cache only when it is old enough. The cache joins
/// neighbouring writes, so a part that the guest keeps writing to ages only in a suspension.
constexpr Millis longest_ageing = std::chrono::seconds(15);
constexpr int ageing_rounds = 3;
constexpr int most_restarts = 2;

using Differences = std::vector<Difference>;

/// False if the guest could not be held for long enough.
bool fits_in_pause(Guest& guest, const std::function<void()>& work) {
    try {
        guest.suspended(work);
        return true;
    } catch (const Error& error) {
        if (error.code() != code::over_budget) throw;
        return false;
    }
}

/// Those of the first few that are real. Nothing if the guest could not be held for long enough.
std::optional<Differences> look_suspended(CutoverDisk& disk, const JobSides& sides,
                                          Differences& left) {
    auto& guest = disk.cutover.guest();
    const auto end =
        left.begin() + std::ptrdiff_t(std::min(left.size(), differences_per_suspension));
    Differences found;
    const bool looked = fits_in_pause(guest, [&] {
        await_drained(disk);
        found = disk.cutover.storage().differences(sides, Differences(left.begin(), end),
                                                   [](const auto&) {});
        if (!found.empty()) guest.while_suspended([](const Domain& /*domain*/) {});
    });
    if (!looked) return std::nullopt;
    left.erase(left.begin(), end);
    return found;
}

/// For a disk that QEMU never flushes. What is left may be real, or still in a cache.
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
    disk.cutover.host().open_storage({})->watchers(disk.request.destination);
}

/// Within a suspension.
void start_job(CutoverDisk& disk, std::string_view effect, const Location& to, CopyDepth depth) {
    const auto& request = disk.request;
    const auto bandwidth =
        depth == CopyDepth::whole ? disk.cutover.latest_request(disk.index).bandwidth : 0;
    disk.cutover.guest().while_suspended([&](const Domain& domain) {
        disk.require_on(domain, request.overlay.id.empty() ? Side::source : Side::overlay);
        disk.job_started = true;
        disk.change_qemu(effect, [&](BlockJobs& jobs) {
            jobs.start_copy(request.disk, disk.record.original, to, depth, bandwidth);
        });
    });
}

void take_name_away(CutoverDisk& disk) {
    disk.effect("unpublish", [&] { unpublish(disk.cutover.storage(), disk.request); });
}

/// In place, the guest must end on a job that was started by the volume's name, and anyone may open
/// that name meanwhile. So one suspension ends the job that has made the copy whole, gives the copy
/// the name, and starts the next.
void start_again_by_name(CutoverDisk& disk, CopyDepth depth) {
    auto& cutover = disk.cutover;
    require_reachable(disk);
    // The guest's next QEMU can look just like this one. Only the claim shows that there has been
    // no start, so none may follow the look at the claim.
    const auto under_way = cutover.host().calls.add(disk.request.disk.domain);
    disk.change_claim([](Claim& claim) { claim.opening = true; });
    try {
        cutover.guest().suspended([&] {
            await_drained(disk);
            disk.abort_job();
            cutover.guest().while_suspended([](const Domain& /*domain*/) {});
            disk.effect("publish", [&] { publish(cutover.storage(), disk.request); });
            start_job(disk, "start-copy-by-name", disk.request.relocation.to, depth);
        });
    } catch (const Error& error) {
        // The guest runs again, and the copy falls behind.
        if (error.outcome() == Outcome::known &&
            cutover.storage().find(disk.request.relocation.from) == disk.request.destination &&
            disk.claim().holder == Holder::agent)
            take_name_away(disk);
        throw;
    }
}

void follow_job(CutoverDisk& disk, CopyDepth depth) {
    disk.note_destination_node();
    const bool noted = disk.try_to_note_qemu_on(disk.request.destination);
    // The unfinished copy must not keep its name for as long as QEMU is stalled.
    take_name_away(disk);
    if (!noted) disk.note_qemu_on(disk.request.destination);
    await_ready(disk, depth);
    disk.change_claim(
        [&](Claim& claim) { claim.synced_at = disk.cutover.storage().time_of_day(); });
}

}  // namespace

/// A part that was once seen equal stays so, since QEMU writes to both sides. One that differs
/// may only have had a write on its way, so it is looked at again.
Differences real_differences(CutoverDisk& disk, const JobSides& sides, const OnProgress& progress) {
    auto& cutover = disk.cutover;
    auto& clock = cutover.host().clock;
    // So that the tables in the image show every write from the job's start on.
    if (sides.format != DiskFormat::raw) cutover.guest().suspended([] {});
    auto left = cutover.storage().differences(sides, std::nullopt, progress);
    if (disk.live_in(cutover.guest().domain()).unflushed)
        return after_ageing(disk, sides, std::move(left), progress);
    for (int looks = 0; !left.empty(); ++looks) {
        progress({});
        if (looks >= running_looks) {
            if (auto found = look_suspended(disk, sides, left); found && !found->empty())
                return *found;
        } else if (sides.format == DiskFormat::qcow2) {
            // Nothing else makes QEMU store the destination's tables.
            cutover.guest().suspended([] {});
        }
        if (left.empty()) break;
        clock.sleep(longest_poll);
        left = cutover.storage().differences(sides, left, progress);
    }
    return {};
}

bool is_ready(const Disk& live) {
    require(live.job.has_value(), "the block copy failed or was aborted");
    return live.job && live.job->ready;
}

void start_copy(CutoverDisk& disk, CopyDepth depth) {
    const auto& relocation = disk.request.relocation;
    require_reachable(disk);
    disk.cutover.guest().suspended([&] {
        start_job(disk, "start-copy", relocation.in_place() ? disk.staging() : relocation.to,
                  depth);
    });
}

void await_ready(CutoverDisk& disk, CopyDepth depth) {
    auto& cutover = disk.cutover;
    auto& hypervisor = cutover.host().hypervisor;
    const auto progress = disk.progress();
    std::optional<std::uint64_t> bandwidth;
    for (auto poll = shortest_poll;; poll = std::min(2 * poll, longest_poll)) {
        const bool ready = is_ready(disk.live_in(cutover.guest().domain()));
        if (const auto wanted = cutover.latest_request(disk.index).bandwidth;
            depth == CopyDepth::whole && !ready && bandwidth != wanted) {
            hypervisor.set_bandwidth(disk.request.disk, wanted);
            bandwidth = wanted;
        }
        progress({0, hypervisor.job_progress(disk.request.disk).value_or(JobProgress{}).done});
        if (ready) break;
        cutover.host().clock.sleep(poll);
    }
    // QEMU sees no holes without fast-diff, or through encryption, and writes them all.
    if (depth == CopyDepth::whole) {
        disk.effect("drop-filler", [&] {
            cutover.storage().drop_filler(copy_sides(disk.request), disk.progress());
        });
    }
}

void bring_in_sync(CutoverDisk& disk, CopyDepth depth) {
    auto& cutover = disk.cutover;
    if (const auto job = disk.live_in(cutover.guest().domain()).job) {
        require(disk.target_of(*job) == Side::destination, "a block job was started");
    } else {
        require(!disk.job_started, "the block copy failed or was aborted");
        disk.require_on(cutover.guest().domain(),
                        disk.request.overlay.id.empty() ? Side::source : Side::overlay);
        disk.require_no_job();
        disk.recheck_destination(0);
        disk.record.status.seal.clear();
        cutover.save();
        if (disk.claim().synced_at != 0)
            disk.change_claim([](Claim& claim) { claim.synced_at = 0; });
        if (disk.request.relocation.in_place()) {
            require(depth != CopyDepth::whole, "the disk became unfit for an overlay");
            take_name_away(disk);
        } else {
            disk.effect("publish", [&] { publish(cutover.storage(), disk.request); });
        }
        start_copy(disk, depth);
    }
    follow_job(disk, depth);
    const auto job = disk.live_in(cutover.guest().domain()).job;
    if (!job || !disk.is_staging(job->target)) return;
    start_again_by_name(disk, depth);
    follow_job(disk, depth);
}

void check_copy(CutoverDisk& disk, CopyDepth depth, const std::string& digest) {
    for (int restarts = 0; disk.record.status.seal.empty(); ++restarts) {
        Differences found;
        disk.effect("check-copy", [&] {
            found = real_differences(disk, copy_sides(disk.request), disk.progress());
        });
        if (found.empty()) {
            disk.record.status.seal = digest;
            return disk.cutover.save();
        }
        const bool in_zeros = std::ranges::all_of(found, &Difference::in_zeros);
        if (disk.live_in(disk.cutover.guest().domain()).unflushed && (!in_zeros || restarts > 0)) {
            throw Error(code::unflushed_cache,
                        fmt::format("the copy differs from the guest's disk at byte {}, and with "
                                    "cache='unsafe' the difference may be in librbd's cache",
                                    found.front().extent.offset),
                        "The source is intact. Move again with a --max-pause that is 3s longer "
                        "than the guest's rbd_cache_max_dirty_age, or with the guest stopped.");
        }
        if (!in_zeros) {
            throw Error(code::data_mismatch,
                        fmt::format("the copy differs from the guest's disk at byte {}",
                                    found.front().extent.offset),
                        "The source is intact. Check the destination pool's health and who writes "
                        "to it, then move again.");
        }
        require(restarts < most_restarts, "the copy kept differing where one side has zeros");
        // librbd may skip or trim a discard. A new job writes what the guest reads now.
        disk.abort_job();
        bring_in_sync(disk, depth);
    }
}

void publish_checked(CutoverDisk& disk) {
    const auto sides = copy_sides(disk.request);
    disk.require_past_writes(sides.top, sides.format);
    disk.note_persistent_xml();
    disk.require_room();
    // Last, so that both pools are known to answer: a suspension waits for the guest's writes.
    disk.recheck_source();
    disk.recheck_destination(1);
    disk.effect("publish", [&] { publish(disk.cutover.storage(), disk.request); });
}

void await_drained(CutoverDisk& disk) {
    const auto& host = disk.cutover.host();
    for (bool drained = false;; host.clock.sleep(suspended_poll)) {
        disk.cutover.guest().while_suspended([&](const Domain& domain) {
            if (!is_ready(disk.live_in(domain))) return;
            const auto progress = host.hypervisor.job_progress(disk.request.disk);
            drained = progress && progress->done == progress->total;
        });
        if (drained) return;
    }
}

}  // namespace poolshift::agent
