#include "agents/host/cutover/ender.hpp"

#include <fmt/core.h>

#include "agents/host/cutover/block_copy.hpp"
#include "agents/host/cutover/ending.hpp"
#include "agents/host/cutover/overlay.hpp"
#include "agents/host/cutover/reopen.hpp"

namespace poolshift::agent {
namespace {

constexpr Millis shortest_rest{5};
constexpr Millis longest_rest{500};
/// A QEMU that is exiting has closed its images within this time.
constexpr Millis closing_time = std::chrono::seconds(5);
/// A commit that the guest outruns for this long is helped by suspending the guest now and then.
constexpr Millis unhelped_commit = std::chrono::seconds(5);
/// Each attempt to save the guest pauses it.
constexpr std::size_t most_failed_saves = 3;
constexpr int most_reopen_tries = 3;

bool has_reopened(const CutoverDisk& disk) {
    return disk.request.reopens() && disk.record.status.committed;
}

class Ender {
public:
    explicit Ender(Cutover& cutover)
        : cutover_(cutover),
          record_(cutover.record()),
          guest_(cutover.guest()),
          hypervisor_(cutover.host().hypervisor),
          clock_(cutover.host().clock),
          attention_(record_.disks.size()) {}

    void run() {
        guest_.relax_limit();
        for (bool ended = false; !ended;) {
            if (!succeeds([&] { ended = round(); })) rest();
        }
    }

private:
    bool succeeds(const std::function<void()>& work) {
        try {
            work();
            return true;
        } catch (const std::exception& exception) {
            const auto error = as_error(exception);
            if (error.outcome() == Outcome::unknown) cutover_.drop_storage();
            cutover_.report(error.problem());
            failure_is_temporary_ = is_temporary(error);
            return false;
        }
    }

    void rest() {
        clock_.sleep(rest_);
        rest_ = std::min(longest_rest, rest_ * 2);
    }

    /// Takes one step for each disk, so a stuck disk holds up no other. Returns true at the end.
    bool round() {
        guest_.resume_if_suspended();
        if (!record_.run) return conclude();
        std::vector<Step> steps;
        bool failed = false;
        for (auto& disk : cutover_.disks()) {
            if (attention_[disk.index]) continue;
            // A failure with the previous disk may have left the guest suspended.
            guest_.resume_if_suspended();
            if (succeeds([&] { steps.push_back(take_step(disk)); })) continue;
            failed = true;
            if (cutover_.forgotten() && !failure_is_temporary_) leave_to_operator(disk);
        }
        const auto count = [&](Step step) { return std::size_t(std::ranges::count(steps, step)); };
        if (failed || count(Step::wait) > 0) {
            rest();
            return false;
        }
        if (count(Step::done) == steps.size()) return conclude();
        // libvirt saves no guest that has a block job, so the other disks go first.
        if (count(Step::done) + count(Step::restart_guest) == steps.size()) save_guest(steps);
        rest_ = shortest_rest;
        cutover_.report();
        return false;
    }

    DiskView observe(CutoverDisk& disk) {
        const auto claim = disk.claim();
        DiskView view{.data = claim.data,
                      .holder = claim.holder,
                      .rescued = claim.rescued,
                      .copy_may_have_name = disk.request.relocation.in_place() && !disk.unpublished,
                      .reopens = disk.request.reopens(),
                      .libvirt_in_doubt = disk.libvirt_in_doubt || disk.job_started,
                      .unused_images_closed = disk.unused_images_closed,
                      .definitions_written = disk.definitions_written};
        hypervisor_.await_earlier_calls(disk.request.disk);
        const auto domain = guest_.any_run();
        if (const auto* defined = domain.disk(Definition::persistent, disk.request.disk.target)) {
            // A shared image has no stored claim that would say that this agent made the change.
            if (disk.holds_claim() || !disk.request.terms.proceed)
                view.defined = disk.side_of(*defined);
            disk.note_snapshot_below(*defined);
        }
        const auto* live = domain.disk(Definition::live, disk.request.disk.target);
        view.lost = !claim.rescued && !claim.closed() && !domain.active() && record_.qemu &&
                    cutover_.host().still_runs(*record_.qemu);
        if (live == nullptr || domain.run != record_.run) return view;
        disk.note_snapshot_below(*live);
        if (live->job) disk.note_no_pivot_missed();
        view.live = disk.side_of(*live);
        view.covered = view.live != disk.side_of(live->source);
        view.misnamed = disk.is_staging(live->source);
        const auto target = live->job ? disk.target_of(*live->job) : Side::elsewhere;
        // QEMU numbers the source anew when it has opened it again.
        if (view.reopens && view.live == Side::source &&
            disk.own_layer(*live).value().node != disk.record.source_node)
            disk.record.status.committed = true;
        const bool reopening = view.reopens && target == Side::source && live->job->kind == "copy";
        // A job whose connection was never found may have opened another image by the name.
        if (!view.covered && target == Side::source && view.live == Side::overlay &&
            (!reopening || disk.job_followed)) {
            view.job = JobKind::commit;
            view.may_reopen = view.reopens && !reopening && may_still_reopen(disk);
        } else if (reopening || (target == Side::destination && view.live != target)) {
            view.job = JobKind::copy;
        } else if (live->job ||
                   (!claim.closed() &&
                    !hypervisor_.job_progress(disk.request.disk).value_or(JobProgress{}).pivots)) {
            view.job = JobKind::someone_elses;
        }
        return view;
    }

    bool may_still_reopen(CutoverDisk& disk) const {
        return !disk.record.status.problem && !disk.libvirt_in_doubt && !disk.claim().on_snapshot &&
               disk.reopen_tries < most_reopen_tries && !cutover_.forgotten() &&
               !cutover_.latest_request(disk.index).abandon;
    }

    Step take_step(CutoverDisk& disk) {
        auto view = observe(disk);
        if (next_step(view) == Step::ask_qemu) {
            view.qemu = disk.side_of(hypervisor_.ask_qemu(disk.request.disk));
            // Throws if the guest has been started again, since the answer may be the new QEMU's.
            guest_.domain();
            // The answer may also name a snapshot that someone has just taken.
            if (view.qemu == Side::elsewhere && !view.covered && observe(disk).covered)
                return Step::wait;
        }
        if (view.live == Side::overlay && record_.overlaid_at)
            disk.record.status.overlay_ms = clock_.now() - *record_.overlaid_at;
        const auto step = next_step(view);
        if (cutover_.forgotten() && step == Step::rescue) return leave_to_operator(disk);
        return perform(step, disk, view) ? step : Step::wait;
    }

    /// Leaves the images to the operator who has run `forget`. A guest that still runs on them is
    /// backed out as usual.
    Step leave_to_operator(const CutoverDisk& disk) {
        give_up(disk, code::forgotten, "the move was ended by an operator", "");
        return Step::wait;
    }

    /// Returns false if the step has to be tried again later.
    bool perform(Step step, CutoverDisk& disk, const DiskView& view) {
        const auto& request = disk.request;
        const auto note = [&](std::string_view name, DataIn data) {
            disk.effect(name, [&] { disk.change_claim([&](Claim& claim) { claim.data = data; }); });
        };
        switch (step) {
            case Step::close_unused_images:
                disk.effect("close-unused-images", [&] {
                    if (view.job == JobKind::none) hypervisor_.end_forgotten_jobs(request.disk);
                    hypervisor_.close_unused_images(
                        request.disk,
                        {request.relocation.from.path(), request.relocation.to.image.path(),
                         disk.staging().image.path(), request.terms.overlay.image.path()});
                });
                disk.unused_images_closed = true;
                break;
            case Step::unpublish:
                unpublish_copy(disk);
                disk.unpublished = true;
                break;
            case Step::abort_job: disk.abort_job(); break;
            case Step::start_commit: start_commit(disk); break;
            case Step::leave_overlay: return leave_overlay(disk);
            case Step::reopen:
                if (!has_committed(disk)) return false;
                reopen_committed(disk);
                break;
            case Step::commit_layer: commit_layer(disk); return false;
            case Step::note_switched: note("note-switched", DataIn::destination); break;
            case Step::note_backed_out: note("note-backed-out", DataIn::source); break;
            case Step::close_claim: disk.close_claim(); break;
            case Step::rescue: return rescue(disk, view.defined);
            case Step::find_guest:
                // If the disk has been rescued meanwhile, the guest may run on another host.
                disk.reread_claim();
                find_guest(disk);
                return false;
            case Step::write_definitions: write_definitions(disk); break;
            case Step::cannot_tell:
                give_up(disk, code::images_diverged,
                        "the guest has an image that the cutover did not give it",
                        remedy_by_choice(disk.request.move));
                break;
            default: break;
        }
        return true;
    }

    /// From here on the destination falls behind, whenever it was last in sync.
    static void note_leaving(CutoverDisk& disk, std::uint64_t synced_at = 0) {
        disk.require_room();
        disk.change_claim([&](Claim& claim) {
            claim.data = DataIn::leaving;
            claim.synced_at = synced_at;
            claim.overlay_versions.reset();
            claim.opening = false;
            claim.committing = true;
        });
    }

    /// The overlay stands still under the snapshot, so the guest need not be suspended.
    void commit_layer(CutoverDisk& disk) {
        if (disk.request.reopens()) disk.note_qemu_on(disk.request.overlay);
        // QEMU ends this job by itself, so from its start on the source may have the newest data.
        note_leaving(disk, cutover_.storage().time_of_day());
        guest_.on_this_run([&](const Domain& domain) {
            const auto layer = disk.own_layer(disk.live_in(domain)).value_or(DiskSource{});
            require(disk.side_of(layer) == Side::overlay, "the disk was given another image");
            disk.change_qemu("commit-layer", [&](BlockJobs& jobs) {
                jobs.commit_layer(disk.request.disk, layer.node.value());
            });
        });
    }

    /// Suspends the guest while the job starts, for the same reason as `start_copy`.
    void start_commit(CutoverDisk& disk) {
        if (disk.request.reopens()) disk.note_qemu_on(disk.request.overlay);
        note_leaving(disk);
        guest_.suspended([&] {
            guest_.while_suspended([&](const Domain& domain) {
                disk.require_on(domain, Side::overlay);
                disk.job_started = true;
                disk.commit_checked = false;
                ++disk.commits;
                disk.note_no_pivot_missed();
                disk.change_qemu("start-commit", [&](BlockJobs& jobs) {
                    jobs.start_commit(disk.request.disk, disk.live_in(domain).source.node.value());
                });
            });
        });
    }

    /// Compares the source with the overlay, and aborts a commit that has left something out so
    /// that it is made again. The overlay is removed afterwards.
    bool check_commit(CutoverDisk& disk) {
        if (disk.commit_checked) return true;
        // This job writes into someone's snapshot, which the agent cannot read.
        const auto job = disk.live_in(guest_.domain()).job;
        if (job && job->target.path != disk.request.relocation.from.path()) return true;
        const auto found =
            real_differences(disk, {disk.request.overlay, DiskFormat::overlay, disk.request.source},
                             [&](const PassProgress& /*progress*/) { cutover_.report(); });
        // A discard that librbd trims every time is no reason to stay on the overlay.
        disk.commit_checked = found.empty() || (disk.commits > 2 &&
                                                std::ranges::all_of(found, &Difference::in_zeros));
        if (!disk.commit_checked) disk.abort_job();
        return disk.commit_checked;
    }

    /// Returns whether the job onto the source is ready, and the source is proved to be whole.
    bool has_committed(CutoverDisk& disk) {
        // An earlier suspension ended before its pivot: see `Advance::revert_claim`.
        if (disk.claim().synced_at != 0 && !disk.libvirt_in_doubt) note_leaving(disk);
        if (!committing_since_) committing_since_ = clock_.now();
        const bool ready = is_ready(disk.live_in(guest_.domain()));
        if (!ready && clock_.now() - *committing_since_ < unhelped_commit) return false;
        disk.require_room();
        if (!ready) guest_.suspended([&] { await_drained(disk); });
        return check_commit(disk);
    }

    bool leave_overlay(CutoverDisk& disk) {
        if (!has_committed(disk)) return false;
        disk.require_past_writes(disk.request.overlay, DiskFormat::overlay);
        guest_.suspended([&] {
            await_drained(disk);
            pivot_to_source(disk);
        });
        return true;
    }

    bool rescue(CutoverDisk& disk, Side defined) {
        try {
            disk.rescue(defined);
        } catch (const Error& error) {
            if (error.code() == code::images_diverged) {
                attention_[disk.index] = error.problem();
                return false;
            }
            if (error.code() != code::guest_alive) throw;
            find_guest(disk);
            return false;
        }
        return true;
    }

    void find_guest(const CutoverDisk& disk) {
        if (!unlisted_since_) unlisted_since_ = clock_.now();
        if (clock_.now() - *unlisted_since_ < closing_time) return;
        // The guest's other disks are lost with it, for the same reason.
        if (!lost_) lost_ = cutover_.host().find_lost_guest(record_.domain());
        attention_[disk.index] = lost_;
        if (lost_) return;
        unlisted_since_.reset();
        for (auto& one : cutover_.disks()) one.libvirt_in_doubt = true;
    }

    void write_definitions(CutoverDisk& disk) {
        // A guest that is restored connects anew, and the old monitors or the old key may be gone.
        const bool switched = disk.claim().data == DataIn::destination || has_reopened(disk) ||
                              (disk.request.reopens() && record_.phase == Phase::restarting);
        disk.effect("write-definitions", [&] {
            if (!disk.request.overlay.id.empty())
                hypervisor_.repoint(record_.domain(), off_overlay(disk.request, disk.claim().data));
            hypervisor_.restore_disk(
                disk.request.disk, disk.record.original,
                switched ? std::optional(disk.request.relocation) : std::nullopt);
        });
        disk.definitions_written = true;
    }

    void give_up(const CutoverDisk& disk, Code code, std::string message, std::string_view remedy) {
        attention_[disk.index] =
            Problem{code, std::move(message),
                    fmt::format(fmt::runtime(remedy), fmt::arg("move", disk.request.move))};
    }

    bool needs_attention() const {
        return std::ranges::any_of(attention_, &std::optional<Problem>::has_value);
    }

    /// Returns a message and its remedy, unless the guest may be saved and then restored.
    std::optional<std::pair<std::string, std::string_view>> reason_not_to_save() {
        // A save stops the guest for long, some guests cannot be restored, and a transient guest's
        // manager may take it for the end. So an operator has to ask for it.
        if (!record_.may_save) {
            return {
                {"libvirt is wrong about the disk, on which the guest runs unharmed",
                 "Run `poolshift retry {move}`, which saves and restores the guest. Its manager "
                 "must not start it elsewhere meanwhile. Or shut the guest off first."}};
        }
        if (needs_attention()) {
            return {
                {"libvirt is wrong about the disk, and another disk of the guest needs attention",
                 "See to that disk's move, then run `poolshift retry {move}`."}};
        }
        if (failed_saves_.size() < most_failed_saves) return std::nullopt;
        return {{"libvirt is wrong about the disk, and " + failed_saves_.back(),
                 "Make room for the guest's memory in /var/lib/libvirt/qemu/save on its host, or "
                 "see libvirtd's log there. Then run `poolshift retry {move}`."}};
    }

    void save_guest(const std::vector<Step>& steps) {
        const auto reason = reason_not_to_save();
        auto step = steps.begin();
        for (auto& disk : cutover_.disks()) {
            if (attention_[disk.index]) continue;
            if (*step++ == Step::restart_guest && reason)
                give_up(disk, code::libvirt_wrong, reason->first, reason->second);
            disk.definitions_written = false;
            // A transient guest is given its live XML as its persistent one.
            auto& original = disk.record.original;
            if (original.persistent.empty()) original.persistent = original.live;
        }
        if (reason) return;
        if (!guest_.domain().persistent) {
            record_.definition_lent = true;
            cutover_.save();
            hypervisor_.set_persistent(record_.domain(), true);
        }
        try {
            guest_.save();
        } catch (const Error& error) {
            if (error.code() != code::file_error) failed_saves_.emplace_back(error.what());
            throw;
        }
    }

    CutoverStatus outcome_of(CutoverDisk& disk) {
        auto status = disk.record.status;
        if (const auto& problem = attention_[disk.index]) {
            status.outcome = CutoverOutcome::needs_attention;
            status.problem = problem;
            return status;
        }
        auto ended = status_of(record_.run ? disk.claim() : Claim{});
        if (has_reopened(disk)) ended = {.outcome = CutoverOutcome::switched, .committed = true};
        if (ended.problem && status.problem) ended.problem = status.problem;
        ended.destination_written = status.destination_written;
        ended.overlay_spent = record_.run.has_value();
        ended.bytes_written = status.bytes_written;
        ended.pause_ms = status.pause_ms;
        ended.overlay_ms = status.overlay_ms;
        if (record_.overlaid_at && !disk.request.overlay.id.empty())
            ended.overlay_ms = clock_.now() - *record_.overlaid_at;
        return ended;
    }

    /// If this is true, any later save is by the guest's owner, and a retry must not restore it.
    bool was_never_saved() const {
        hypervisor_.await_earlier_calls(record_.disks.at(0).request.disk);
        const auto domain = guest_.any_run();
        return domain.active() && domain.run == record_.run;
    }

    bool conclude() {
        const bool ends = !needs_attention();
        if (ends) cutover_.host().resumer.leave_name(record_.domain());
        if (ends && record_.phase == Phase::restarting) guest_.restore();
        if (!ends && record_.phase == Phase::restarting && was_never_saved())
            record_.phase = Phase::ending;
        // A guest that is still saved needs its definition.
        if (record_.definition_lent && (ends || guest_.any_run().active()))
            hypervisor_.set_persistent(record_.domain(), false);
        const auto before = record_;
        std::vector<CutoverStatus> outcomes;
        for (auto& disk : cutover_.disks()) outcomes.push_back(outcome_of(disk));
        try {
            cutover_.effect(ends ? "finish" : "give-up", [&] {
                for (auto& disk : cutover_.disks()) disk.record.status = outcomes[disk.index];
                if (ends) record_.phase = Phase::ended;
                cutover_.save();
            });
        } catch (const Error&) {
            // The coordinator must not hear of an unsaved outcome, which a restart could take back.
            if (cutover_.snapshot().at_rest()) return true;
            record_.phase = before.phase;
            for (auto& disk : cutover_.disks())
                disk.record.status = before.disks[disk.index].status;
            throw;
        }
        for (const auto& disk : record_.disks) {
            const auto& status = disk.status;
            log::info(log::job(disk.request.move),
                      fmt::format("cutover {}: {}{}", disk.request.attempt, name_of(status.outcome),
                                  status.problem ? ": " + status.problem->message : ""));
        }
        return true;
    }

    Cutover& cutover_;
    CutoverRecord& record_;
    Guest& guest_;
    Hypervisor& hypervisor_;
    Clock& clock_;
    std::vector<std::optional<Problem>> attention_;
    /// The step that failed last may succeed later.
    bool failure_is_temporary_ = false;
    std::vector<std::string> failed_saves_;
    Millis rest_ = shortest_rest;
    std::optional<Time> committing_since_;
    std::optional<Time> unlisted_since_;
    std::optional<Problem> lost_;
};

}  // namespace

void end(Cutover& cutover) { Ender(cutover).run(); }

}  // namespace poolshift::agent
