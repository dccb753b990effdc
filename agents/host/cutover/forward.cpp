#include "agents/host/cutover/forward.hpp"

#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/method.hpp"

namespace poolshift::agent {
namespace {

constexpr int most_pivots = 3;
constexpr Millis shortest_rest{100};
constexpr Millis longest_rest = std::chrono::seconds(2);
/// Of failures in a row that may pass. With overlays, their own limit holds too.
constexpr Millis patience = std::chrono::minutes(5);

class Forward {
public:
    explicit Forward(Cutover& cutover)
        : cutover_(cutover),
          record_(cutover.record()),
          guest_(cutover.guest()),
          hypervisor_(cutover.host().hypervisor),
          clock_(cutover.host().clock) {}

    void run() {
        std::optional<Time> failing_since;
        for (auto rest = shortest_rest; record_.phase < Phase::ending;) {
            const auto written = bytes_written();
            try {
                step();
                failing_since.reset();
            } catch (const std::exception& exception) {
                const auto error = as_error(exception);
                if (error.outcome() == Outcome::unknown) cutover_.drop_storage();
                if (!failing_since || bytes_written() > written) failing_since = clock_.now();
                if (!may_pass(error) || clock_.now() - *failing_since > patience)
                    return stop(error.problem());
                cutover_.report(error.problem());
                clock_.sleep(rest);
                rest = std::min(2 * rest, longest_rest);
            }
        }
    }

private:
    std::uint64_t bytes_written() const {
        std::uint64_t bytes = 0;
        for (const auto& disk : record_.disks) bytes += disk.status.bytes_written;
        return bytes;
    }

    void step() {
        current_ = nullptr;
        // First, and with no need of Ceph.
        guest_.resume_if_suspended();
        hypervisor_.await_earlier_calls(record_.disks.at(0).request.disk);
        cutover_.check_going_on();
        if (record_.phase == Phase::starting) return start();
        hold_claims();
        switch (record_.phase) {
            case Phase::mirroring: return for_each_disk(&DiskMethod::mirror, Phase::overlaying);
            case Phase::overlaying: return add_overlays();
            case Phase::copying: return for_each_disk(&DiskMethod::copy_rest, Phase::converging);
            case Phase::converging: return for_each_disk(&DiskMethod::converge, Phase::switching);
            default: return switch_disks();
        }
    }

    void stop(const Problem& why) {
        for (auto& disk : cutover_.disks()) {
            // One disk's failure must not fail the moves of the others.
            disk.record.status.problem =
                current_ == nullptr || current_ == &disk
                    ? why
                    : Problem{code::busy, "another disk of the guest backed out: " + why.message};
        }
        log::warning(log::job(record_.disks.at(0).request.move), "backing out: " + why.message);
        record_.phase = Phase::ending;
        cutover_.try_to_save();
    }

    void start() {
        const auto domain = guest_.domain();
        for (auto& disk : cutover_.disks()) {
            current_ = &disk;
            const auto& live = disk.live_in(domain);
            if (disk.request.relocation.in_place()) disk.record.source_node = live.source.node;
            require(disk.side_of(live.source) == Side::source && live.backing.empty(),
                    "the disk was given another image");
            require(!live.job, "a block job was started");
            disk.require_no_job();
            disk.recheck_source();
            disk.record.original = hypervisor_.original_disk(disk.request.disk);
            disk.record.status.destination_written = true;
        }
        record_.run = domain.run;
        record_.qemu = cutover_.host().find_qemu(domain);
        for (auto& disk : cutover_.disks()) {
            if (disk.method.has_claim())
                disk.remember_qemu({disk.request.source.pool.cluster, disk.request.watcher});
        }
        try {
            cutover_.enter(Phase::mirroring);
        } catch (const Error&) {
            // A restarted agent would know of no run, and leave open a claim that this one had
            // held.
            record_.run.reset();
            throw;
        }
    }

    void hold_claims() {
        cutover_.reach_destinations();
        for (auto& disk : cutover_.disks()) {
            const auto& claim = disk.claim();
            if (claim.holder != Holder::agent)
                throw Error(code::claim_lost, "someone else has taken the cutover over");
            if (claim.data == DataIn::switching || claim.data == DataIn::destination)
                disk.record.status.committed = true;
            // The agent's own disk may have been too full to note that it was backing out.
            require(claim.data != DataIn::leaving, "the agent was interrupted");
        }
    }

    void for_each_disk(void (DiskMethod::*work)(CutoverDisk&) const, Phase next) {
        for (auto& disk : cutover_.disks()) (disk.method.*work)(*(current_ = &disk));
        cutover_.enter(next);
    }

    void add_overlays() {
        std::vector<NewOverlay> overlays;
        for (auto& disk : cutover_.disks()) {
            if (auto overlay = disk.method.prepare_overlay(*(current_ = &disk)))
                overlays.push_back(std::move(*overlay));
        }
        current_ = nullptr;
        if (!overlays.empty()) {
            record_.overlaid_at = clock_.now();
            cutover_.save();
            guest_.on_this_run([&](const Domain& domain) { put_on(domain, overlays); });
        }
        for_each_disk(&DiskMethod::after_overlay, Phase::copying);
    }

    void put_on(const Domain& domain, const std::vector<NewOverlay>& overlays) {
        for (const auto& disk : cutover_.disks()) {
            if (std::ranges::count(overlays, disk.request.disk.target, &NewOverlay::target) > 0)
                disk.require_on(domain, Side::source);
        }
        try {
            // It flushes the sources, which stand still from then on.
            cutover_.disks().front().change_qemu(
                "add-overlays", [&](BlockJobs& jobs) { jobs.add_overlays(domain.uuid, overlays); });
        } catch (const Error&) {
            for (auto& disk : cutover_.disks()) disk.libvirt_in_doubt = true;
            throw;
        }
    }

    /// Before the commit point it is all or none. After it, a disk that cannot go on backs out
    /// alone, and the others go forward.
    std::vector<CutoverDisk*> still_to_switch() {
        std::vector<CutoverDisk*> disks;
        const auto domain = guest_.domain();
        for (auto& disk : cutover_.disks()) {
            current_ = &disk;
            const auto* live = domain.disk(Definition::live, disk.request.disk.target);
            if (live != nullptr && disk.side_of(*live) == Side::destination) {
                if (disk.claim().data != DataIn::destination) note_switched(disk);
            } else if (live != nullptr && disk.has_ready_job(*live, Side::destination) &&
                       disk.pivots < most_pivots) {
                if (disk.claim().data == DataIn::switching && !disk.libvirt_in_doubt)
                    withdraw(disk);
                disks.push_back(&disk);
            } else {
                require(cutover_.committed(), "the block copy failed or was aborted");
            }
        }
        return disks;
    }

    /// The suspension ended before the pivot. While the claim allows one, a rescuer cannot tell on
    /// which side the guest has gone on.
    static void withdraw(CutoverDisk& disk) {
        disk.change_claim([&](Claim& claim) {
            claim.data = disk.request.overlay.id.empty() ? DataIn::source : DataIn::overlay;
            claim.overlay_versions.reset();
        });
    }

    static void note_switched(CutoverDisk& disk) {
        disk.effect("note-switched", [&] {
            disk.change_claim([](Claim& claim) { claim.data = DataIn::destination; });
        });
    }

    void switch_disks() {
        const auto disks = still_to_switch();
        if (disks.empty()) return cutover_.enter(Phase::ending);
        try {
            for (auto* disk : disks) disk->method.prepare_pivot(*(current_ = disk));
            cutover_.check_going_on();
            guest_.suspended([&] {
                for (auto* disk : disks) pivot(*(current_ = disk));
                // Before the guest writes there, if there is time.
                for (auto* disk : disks) note_switched(*disk);
            });
        } catch (const Error& error) {
            if (!cutover_.committed() || may_pass(error) || error.outcome() == Outcome::unknown ||
                error.code() == code::claim_lost)
                throw;
            cutover_.check_going_on();
            ++current_->pivots;
            current_->record.status.problem = error.problem();
        }
    }

    /// The commit point. The guest is suspended and flushed, and the job is in sync, so the
    /// destination has every write. It keeps them all for as long as the overlay keeps its
    /// versions.
    void pivot(CutoverDisk& disk) {
        await_drained(disk);
        disk.effect("commit", [&] {
            const auto& overlay = disk.request.overlay;
            std::optional<std::string> versions;
            if (!overlay.id.empty()) versions = cutover_.storage().overlay_digest(overlay);
            // Those must be the versions that the overlay had when the destination was flushed.
            guest_.while_suspended([](const Domain& /*domain*/) {});
            const auto now = cutover_.storage().time_of_day();
            disk.change_claim([&](Claim& claim) {
                claim.data = DataIn::switching;
                claim.synced_at = now;
                claim.overlay_versions = versions;
                claim.digest = disk.record.status.seal;
            });
            disk.record.status.committed = true;
            cutover_.report();
        });
        // A pivot onto a pool that is down hangs in libvirt, where the watchdog cannot end it.
        cutover_.storage().watchers(disk.request.destination);
        guest_.while_suspended([&](const Domain& domain) {
            disk.require_ready(domain, Side::destination);
            disk.change_qemu("pivot", [&](BlockJobs& jobs) { jobs.pivot(disk.request.disk); });
            disk.job_started = false;
        });
    }

    Cutover& cutover_;
    CutoverRecord& record_;
    Guest& guest_;
    Hypervisor& hypervisor_;
    Clock& clock_;
    /// The disk that a failure would be about.
    CutoverDisk* current_ = nullptr;
};

}  // namespace

void go_forward(Cutover& cutover) { Forward(cutover).run(); }

}  // namespace poolshift::agent
