#include "agents/host/level1/ender.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace poolshift::agent::level1 {
namespace {

constexpr Millis shortest_rest{5};
constexpr Millis longest_rest{500};

class Ender {
public:
    explicit Ender(Cutover& cutover)
        : cutover_(cutover),
          record_(cutover.record()),
          request_(cutover.request()),
          progress_(cutover.progress()),
          hypervisor_(cutover.host().hypervisor),
          clock_(cutover.host().clock) {}

    void run() {
        for (;;) {
            try {
                if (step()) return;
                if (progress_.waited < watch_patience) trouble(std::nullopt);
            } catch (const std::exception& exception) {
                const auto error = as_error(exception);
                if (error.outcome() == Outcome::unknown) cutover_.drop_storage();
                record_.status.outcome = CutoverOutcome::running;
                trouble(error.problem());
                rest();
            }
        }
    }

private:
    Storage& storage() { return cutover_.storage(); }

    void trouble(const std::optional<Problem>& problem) {
        if (problem && problem != trouble_) log::warning(log::job(request_.move), problem->message);
        trouble_ = problem;
        cutover_.report(record_.status.bytes_written, problem);
    }

    void rest() {
        clock_.sleep(rest_);
        rest_ = std::min(longest_rest, rest_ * 2);
    }

    /// True once the outcome is saved.
    bool step() {
        // Hands off what an operator has taken over, but never leave a guest suspended for it.
        if (cutover_.forgotten() && !record_.resume_owed) {
            conclude(Decision(Problem{code::forgotten, "the move was ended by an operator"}));
            return true;
        }
        const auto began = clock_.now();
        auto view = record_.started ? observe_guest() : CutoverView{};
        auto decision = decide(record_, view, progress_);
        bool asked_more = false;
        for (; observe(decision.step, view); asked_more = true)
            decision = decide(record_, view, progress_);
        // What Ceph said is about another guest if this one has stopped or started meanwhile.
        if (asked_more) {
            const auto again = observe_guest();
            if (again.live != view.live || again.same_run != view.same_run) return false;
        }

        if (decision.step == Step::find_guest) {
            const auto problem = cutover_.host().find_lost_guest(request_.disk.domain);
            if (!problem) {
                progress_.waited = {};
                progress_.strays_closed = false;
                return false;
            }
            decision = Decision(*problem);
        }
        if (decision.step == Step::wait) {
            rest();
            progress_.waited += clock_.now() - began;
            return false;
        }
        // The one way for a QEMU to get from the overlay back to the source is to commit it.
        const bool tidying =
            decision.step == Step::write_definitions || decision.step == Step::unfence;
        if (tidying && view.same_run && view.live == Side::source)
            record_.status.overlay_spent = true;
        progress_.failed = decision.step;
        const bool last = decision.step == Step::finish || decision.step == Step::give_up;
        cutover_.effect(name_of(decision.step),
                        [&] { last ? conclude(decision) : perform(decision.step, view); });
        progress_.failed.reset();
        progress_.waited = {};
        rest_ = shortest_rest;
        return last;
    }

    CutoverView observe_guest() {
        hypervisor_.await_earlier_calls(request_.disk);
        const auto domain = hypervisor_.domain(request_.disk.domain).value_or(Domain{});
        CutoverView view{.state = domain.state,
                         .same_run = domain.run == record_.run,
                         .persistent = domain.persistent,
                         .saved = domain.disk(Definition::saved, request_.disk.target) != nullptr};
        if (const auto* disk = domain.disk(Definition::persistent, request_.disk.target))
            view.defined = cutover_.side_of(disk->source);
        if (const auto* disk = domain.disk(Definition::live, request_.disk.target)) {
            view.live = cutover_.side_of(disk->source);
            // A job that someone else has started since is not ours to end.
            const auto target = disk->job ? cutover_.side_of(disk->job->target) : Side::elsewhere;
            if (target == Side::destination) view.job = Job::copy;
            if (target == Side::source && view.live == Side::overlay) view.job = Job::commit;
            view.job_ready = disk->job && disk->job->ready;
        }
        return view;
    }

    bool watched(const ImageRef& image) {
        return !image.id.empty() && !storage().watchers(image).empty();
    }

    Watched observe_watchers() {
        const auto source = storage().watchers(request_.source);
        return {!source.empty(), std::ranges::count(source, request_.watcher) > 0,
                watched(request_.overlay)};
    }

    /// False if the step is not an observation.
    bool observe(Step step, CutoverView& view) {
        const auto& source_name = request_.relocation.from.name;
        switch (step) {
            case Step::observe_source:
                view.source = naming_of(storage(), request_.source, source_name,
                                        cutover_.names().fenced(source_name));
                return true;
            case Step::observe_watchers: view.watched = observe_watchers(); return true;
            case Step::observe_answers:
                view.answered = std::ranges::any_of(
                    std::array{request_.source, request_.overlay, request_.destination},
                    [&](const ImageRef& image) {
                        return watched(image) && !storage().live_watchers(image).empty();
                    });
                return true;
            case Step::observe_destination:
                view.destination = {
                    naming_of(storage(), request_.destination, request_.relocation.to.image.name,
                              cutover_.names().staging()),
                    watched(request_.destination)};
                return true;
            case Step::observe_qemu:
                view.qemu = cutover_.side_of(hypervisor_.ask_qemu(request_.disk));
                return true;
            case Step::observe_overlay:
                view.overlay = storage().overlay_state(request_.overlay, request_.source);
                record_.status.overlay_spent = view.overlay != OverlayState::ahead_of_base;
                return true;
            case Step::observe_completeness:
                view.destination_complete = destination_complete();
                return true;
            default: return false;
        }
    }

    bool destination_complete() {
        if (request_.method == Method::mirror || !record_.status.committed) {
            return !storage().compare(
                {.source = request_.source, .destination = request_.destination},
                [](const PassProgress& /*progress*/) {});
        }
        return storage().overlay_state(request_.overlay, request_.source) ==
                   OverlayState::unwritten &&
               storage().digest(cutover_.last_diff()) == record_.status.seal;
    }

    void note(bool& flag) {
        flag = true;
        progress_.definitions_written = false;
        cutover_.try_to_save();
    }

    void perform(Step step, const CutoverView& view) {
        const auto& disk = request_.disk;
        switch (step) {
            case Step::pivot: ++progress_.pivots; return hypervisor_.pivot(disk);
            case Step::abort_job: return hypervisor_.abort_job(disk);
            case Step::note_switched: return note(record_.switched);
            case Step::note_backing_out: return note(record_.backing_out);
            case Step::close_strays:
                hypervisor_.close_strays(
                    disk, {request_.relocation.from.path(), request_.relocation.to.image.path(),
                           cutover_.overlay().path()});
                progress_.strays_closed = true;
                return;
            case Step::publish: return cutover_.publish();
            case Step::unpublish: return cutover_.unpublish();
            case Step::fence: return cutover_.fence();
            case Step::unfence:
                // What is known of the overlay cannot be learnt again once the source is in use.
                cutover_.try_to_save();
                return cutover_.unfence();
            case Step::start_commit: return hypervisor_.start_commit(disk);
            case Step::leave_overlay:
                note(record_.leaving_overlay);
                // A guest that is writing makes the note matter, and is not held up by waiting for
                // it.
                if (view.state == DomainState::running) cutover_.save();
                return hypervisor_.pivot(disk);
            case Step::merge_overlay:
                return storage().merge_overlay(request_.overlay, request_.source,
                                               [](const auto&) {});
            case Step::save_guest: return save_guest(view);
            case Step::restore_guest:
                // The guard lets it start once this record has reached its file.
                cutover_.try_to_save();
                return hypervisor_.restore(disk.domain);
            case Step::write_definitions:
                hypervisor_.restore_disk(
                    disk, record_.original,
                    record_.switched ? std::optional(request_.relocation) : std::nullopt);
                progress_.definitions_written = true;
                return;
            case Step::resume: hypervisor_.resume(disk.domain); return cutover_.note_released();
            default: throw std::logic_error(fmt::format("{} is not an action", name_of(step)));
        }
    }

    void save_guest(const CutoverView& view) {
        // What QEMU said cannot be asked again after this.
        if (view.qemu == Side::source) record_.status.overlay_spent = true;
        if (view.qemu == Side::overlay) record_.leaving_overlay = false;

        record_.restarting = true;
        progress_.definitions_written = false;
        // The transient guest of the remedy has a persistent XML only since then.
        if (record_.original.persistent.empty())
            record_.original.persistent = record_.original.live;
        cutover_.save();
        hypervisor_.save(request_.disk.domain);
    }

    void conclude(const Decision& decision) {
        auto& status = record_.status;
        if (decision.step == Step::give_up) {
            status.outcome = CutoverOutcome::needs_attention;
            status.problem = decision.problem;
        } else {
            cutover_.note_released();
            // The coordinator may write to the destination next, so nothing of ours may follow.
            progress_.destination_involved = true;
            if (record_.started) storage();
            status.outcome =
                record_.switched ? CutoverOutcome::switched : CutoverOutcome::backed_out;
            status.committed = record_.switched;
            status.overlay_spent = status.overlay_spent || record_.switched;
            if (record_.switched) status.problem.reset();
            if (!record_.switched && !status.problem) {
                status.problem = Problem{
                    code::changed,
                    "the agent, libvirtd or the guest's QEMU was interrupted during the cutover"};
            }
        }
        cutover_.save();
        log::info(log::job(request_.move),
                  fmt::format("cutover {}: {}{}", request_.attempt, name_of(status.outcome),
                              status.problem ? ": " + status.problem->message : ""));
    }

    Cutover& cutover_;
    CutoverRecord& record_;
    const CutoverRequest& request_;
    EndingProgress& progress_;
    Hypervisor& hypervisor_;
    Clock& clock_;
    Millis rest_ = shortest_rest;
    std::optional<Problem> trouble_;
};

}  // namespace

void end(Cutover& cutover) { Ender(cutover).run(); }

}  // namespace poolshift::agent::level1
