#include "agents/host/cutover/forward.hpp"

#include "agents/host/cutover/advance.hpp"
#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/cutover.hpp"
#include "agents/host/cutover/overlay.hpp"
#include "agents/host/cutover/reopen.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis first_retry{100};
constexpr Millis slowest_retry = std::chrono::seconds(2);
/// Failures that may pass are retried for this long in a row. The overlays' time limit holds too.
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
        auto failing_since = Time::max();
        for (auto rest = first_retry; record_.phase < Phase::ending;) {
            const auto written = bytes_written();
            try {
                step();
                failing_since = Time::max();
            } catch (const std::exception& exception) {
                const auto error = as_error(exception);
                if (error.outcome() == Outcome::unknown) cutover_.drop_storage();
                const auto now = clock_.now();
                // Backing out would lose a copy's work, or wait for the same job to end.
                const bool outwaits = error.code() == code::block_job;
                if (now < failing_since || outwaits || bytes_written() > written)
                    failing_since = now;
                if (!is_temporary(error) || now - failing_since > patience)
                    return stop(error.problem());
                cutover_.report(error.problem());
                clock_.sleep(rest);
                rest = std::min(2 * rest, slowest_retry);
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
        // The guest is resumed first, since that does not need Ceph.
        guest_.resume_if_suspended();
        hypervisor_.await_earlier_calls(record_.disks.at(0).request.disk);
        cutover_.require_not_stopped();
        if (record_.phase == Phase::starting) return start();
        hold_claims();
        // These disks wait until all are ready for the same step.
        std::vector<CutoverDisk*> waiting;
        for (auto& disk : cutover_.disks()) {
            current_ = &disk;
            auto next = next_advance(observe(disk));
            while (perform(next, disk)) next = next_advance(observe(disk));
            if (next != Advance::done) waiting.push_back(&disk);
        }
        if (record_.disks.at(0).request.reopens()) {
            if (waiting.size() == record_.disks.size()) reopen_disks(waiting, current_);
            return cutover_.enter(Phase::ending);
        }
        if (waiting.empty()) return cutover_.enter(Phase(int(record_.phase) + 1));
        record_.phase == Phase::switching ? switch_disks(waiting) : add_overlays(waiting, current_);
    }

    Progress observe(CutoverDisk& disk) {
        Progress seen{.phase = record_.phase,
                      .way = way_of(disk.request),
                      .data = disk.claim().data,
                      .copy_swept = disk.swept_copy.has_value(),
                      .overlay_checked = disk.overlay_checked,
                      .rest_copied = !disk.record.source_digest.empty(),
                      .job_started = disk.job_started,
                      .job_followed = disk.job_followed,
                      .proved = !disk.record.status.proof.empty(),
                      .failed_pivots = disk.pivots,
                      .libvirt_in_doubt = disk.libvirt_in_doubt,
                      .committed = cutover_.committed()};
        const auto domain = guest_.domain();
        const auto* live = domain.disk(Definition::live, disk.request.disk.target);
        if (live == nullptr) return seen;
        seen.live = disk.side_of(*live);
        if (const auto& job = live->job) {
            seen.job =
                disk.target_of(*job) == Side::destination ? JobKind::copy : JobKind::someone_elses;
            disk.note_no_pivot_missed();
            seen.ready = job->ready;
            seen.by_staging_name = disk.is_staging(job->target);
        }
        return seen;
    }

    /// Returns false if the disk can do no more by itself.
    static bool perform(Advance next, CutoverDisk& disk) {
        switch (next) {
            case Advance::sweep_copy: sweep_copy(disk); break;
            case Advance::check_overlay: check_overlay(disk); break;
            case Advance::copy_rest: copy_rest(disk); break;
            case Advance::start_copy: start_copy(disk); break;
            case Advance::follow_copy: follow_copy(disk); break;
            case Advance::copy_by_name: copy_by_name(disk); break;
            case Advance::compare: check_copy(disk); break;
            case Advance::await_coordinator: await_coordinator(disk); break;
            case Advance::revert_claim: revert_claim(disk); break;
            case Advance::note_switched: note_switched(disk); break;
            case Advance::job_is_gone:
                require(false, "the block copy failed or was aborted");
                break;
            case Advance::job_is_foreign: require(false, "a block job was started"); break;
            case Advance::add_overlay:
            case Advance::pivot:
            case Advance::reopen:
            case Advance::done: return false;
        }
        return true;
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
            disk.record.original = disk.read_original();
            disk.record.status.destination_written = true;
        }
        record_.run = domain.run;
        record_.qemu = cutover_.host().find_qemu(domain);
        try {
            cutover_.enter(Phase::mirroring);
        } catch (const Error&) {
            // The run was not saved. A restarted agent would not know it, and would leave the claim
            // open.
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

    static void revert_claim(CutoverDisk& disk) {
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

    void switch_disks(const std::vector<CutoverDisk*>& disks) {
        try {
            std::map<const CutoverDisk*, TakeDigest> digests;
            for (auto* disk : disks) {
                current_ = disk;
                if (way_of(disk->request) == Way::overlay && !disk->request.terms.background)
                    digests[disk] = cutover_.storage().prepare_digest(disk->request.overlay);
                prepare_pivot(*disk);
            }
            cutover_.require_not_stopped();
            guest_.suspended([&] {
                for (auto* disk : disks) {
                    current_ = disk;
                    pivot(*disk, digests[disk]);
                }
                // Without a digest, nothing would tell a rescuer of the pivot. So the claim must
                // say so before the guest writes to the destination.
                for (auto* disk : disks) {
                    if (!digests[disk]) note_switched(*disk);
                }
            });
        } catch (const Error& error) {
            if (!cutover_.committed() || is_temporary(error) ||
                error.outcome() == Outcome::unknown || error.code() == code::claim_lost)
                throw;
            cutover_.require_not_stopped();
            ++current_->pivots;
            current_->record.status.problem = error.problem();
        }
    }

    /// Passes the commit point. The guest is suspended and flushed, and the job is in sync, so the
    /// destination has every write. That stays true until one of the overlay's objects changes.
    /// What a job in the background has written since that flush is flushed only by the pivot.
    void pivot(CutoverDisk& disk, const TakeDigest& overlay_digest) {
        await_drained(disk);
        // Without a digest, a death after the commit point leaves a doubt if the two sides differ.
        // This gives the job's last writes the time to arrive.
        if (disk.request.terms.background)
            require_answer(cutover_.storage(), disk.request.destination);
        disk.effect("commit", [&] {
            const auto versions = overlay_digest ? std::optional(overlay_digest()) : std::nullopt;
            // The digest must be of the overlay as it was when the destination was flushed.
            guest_.require_suspended();
            const auto now = cutover_.storage().time_of_day();
            disk.change_claim([&](Claim& claim) {
                claim.data = DataIn::switching;
                claim.synced_at = now;
                claim.overlay_versions = versions;
                claim.digest = disk.record.status.proof;
            });
            disk.record.status.committed = true;
            cutover_.report();
        });
        // A pivot onto a pool that is down hangs in libvirt, where the watchdog cannot end it.
        require_answer(cutover_.storage(), disk.request.destination);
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
    /// A failure is blamed on this disk, or on all disks if this is null.
    CutoverDisk* current_ = nullptr;
};

}  // namespace

void go_forward(Cutover& cutover) { Forward(cutover).run(); }

}  // namespace poolshift::agent
