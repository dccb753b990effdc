#include "agents/host/level1/ending.hpp"

#include <fmt/core.h>

#include "poolshift/model/claim.hpp"

namespace poolshift::agent::level1 {
namespace {

constexpr int max_pivots = 3;
/// A QEMU that is ending has closed its images by then.
constexpr Millis closing_time = std::chrono::seconds(5);

class Decider {
public:
    Decider(const CutoverRecord& record, const CutoverView& view, const EndingProgress& progress)
        : record_(record), view_(view), progress_(progress) {}

    Decision decide() const {
        if (!record_.started) return Step::finish;
        if (record_.switched) return finish_switch();
        if (view_.live == Side::destination) return confirm_switch();
        return attached() ? while_attached() : after_qemu_left();
    }

private:
    bool attached() const { return view_.live != Side::elsewhere; }
    bool in_doubt() const { return record_.status.committed && !record_.backing_out; }

    Decision attention(Code code, std::string message, std::string_view remedy) const {
        return Decision(Problem{
            code, std::move(message),
            fmt::format(fmt::runtime(remedy), fmt::arg("domain", record_.request.disk.domain),
                        fmt::arg("move", record_.request.move))});
    }

    Decision cannot_tell(std::string why) const {
        return attention(code::images_diverged, std::move(why),
                         remedy_by_choice(record_.request.move));
    }

    Decision confirm_switch() const {
        if (!view_.same_run && record_.request.method == Method::precopy)
            return switch_if_complete();
        if (!view_.watched) return Step::observe_watchers;
        if (!view_.watched->source && !view_.watched->overlay) return Step::note_switched;
        if (!view_.qemu) return Step::observe_qemu;
        if (*view_.qemu != Side::destination)
            return cannot_tell("libvirt names the destination, and QEMU has another image open");
        return progress_.strays_closed ? Step::note_switched : Step::close_strays;
    }

    Decision while_attached() const {
        if (view_.job == Job::commit) return view_.job_ready ? Step::leave_overlay : Step::wait;
        if (view_.job == Job::copy) {
            const bool go_on = in_doubt() && view_.job_ready && progress_.pivots < max_pivots;
            return go_on ? Step::pivot : Step::abort_job;
        }
        if (!in_doubt()) return back_out_uncommitted();

        // A libvirtd that died in the pivot names the source and lists no job, whichever image
        // QEMU is on.
        if (!view_.same_run) {
            if (!view_.destination) return Step::observe_destination;
            if (was_backing_out(*view_.destination)) return Step::note_backing_out;
            return cannot_tell("the guest was started on the source while the pivot was in doubt");
        }
        if (!view_.qemu) return Step::observe_qemu;
        if (*view_.qemu == Side::elsewhere) return cannot_tell("QEMU has neither image open");
        return *view_.qemu == Side::destination ? Step::note_switched : Step::note_backing_out;
    }

    /// Backing out begins by taking the final name away, which stands even if the agent's own
    /// disk was too full to note the decision.
    static bool was_backing_out(const DestinationView& destination) {
        return destination.naming == Naming::temporary || destination.naming == Naming::torn;
    }

    Decision after_qemu_left() const {
        if (!view_.watched) return Step::observe_watchers;
        if (!view_.destination) return Step::observe_destination;
        if (view_.watched->overlay || view_.destination->watched ||
            view_.watched->source_by_guest || (in_doubt() && view_.watched->source)) {
            return wait_for_watchers();
        }
        if (!in_doubt()) {
            if (view_.defined != Side::destination) return back_out_uncommitted();
            return cannot_tell("someone pointed the guest at the destination before it was proved");
        }
        if (was_backing_out(*view_.destination)) return Step::note_backing_out;
        return switch_if_complete();
    }

    /// The QEMU of the pivot cannot be asked any more, and anyone may have edited the XML since.
    /// The destination is right whether or not it switched, unless the guest went on writing.
    Decision switch_if_complete() const {
        if (!view_.destination_complete) return Step::observe_completeness;
        if (*view_.destination_complete) return Step::note_switched;
        return cannot_tell("QEMU ended during the pivot, after someone had resumed the guest");
    }

    /// While the agent was down, someone may have pivoted its job and left no trace in the XML.
    Decision back_out_uncommitted() const {
        if (record_.backing_out || !record_.pivot_may_not_show) return back_out();
        if (view_.same_run || !progress_.recovered) return Step::note_backing_out;
        if (!view_.destination) return Step::observe_destination;
        const bool never_had_job = record_.request.method == Method::precopy &&
                                   view_.destination->naming != Naming::permanent;
        if (never_had_job) return Step::note_backing_out;
        if (!view_.destination_complete) return Step::observe_completeness;
        if (*view_.destination_complete) return Step::note_backing_out;
        return cannot_tell(
            "QEMU ended during a block copy while the agent was down, and nothing shows which "
            "image it "
            "wrote to last");
    }

    Decision wait_for_watchers() const {
        if (progress_.waited < closing_time) return Step::wait;
        if (!view_.answered) return Step::observe_answers;
        if (!*view_.answered && progress_.waited < watch_patience) return Step::wait;
        return Step::find_guest;
    }

    /// A save and a restore is the one way to make libvirt and QEMU agree again.
    Decision restart_guest() const {
        if (view_.persistent) return Step::save_guest;
        return attention(
            code::libvirt_wrong,
            "libvirt is wrong about the disk of a transient guest, which stays paused",
            "On its host run `virsh dumpxml --security-info {domain} | virsh define /dev/stdin`, "
            "then `poolshift retry {move}`, and afterwards `virsh undefine {domain}`.");
    }

    Decision finish_switch() const {
        // Both names are in place already, unless the pivot came as a surprise.
        if (!record_.status.committed || record_.backing_out) {
            if (!view_.destination) return Step::observe_destination;
            if (view_.destination->naming != Naming::permanent) return Step::publish;
            if (!view_.source) return Step::observe_source;
            if (*view_.source != Naming::temporary) return Step::fence;
        }
        if (attached() && view_.live != Side::destination) {
            return view_.same_run
                       ? restart_guest()
                       : cannot_tell("the guest was started on the source after the switch");
        }
        return progress_.definitions_written ? release_guest()
                                             : tidy(Step::write_definitions, Side::destination);
    }

    Decision back_out() const {
        if (progress_.destination_involved) {
            if (!view_.destination) return Step::observe_destination;
            const auto naming = view_.destination->naming;
            if (naming == Naming::permanent || naming == Naming::torn) return Step::unpublish;
        }
        if (!view_.source) return Step::observe_source;
        if (!view_.watched) return Step::observe_watchers;
        const auto pending = attached() ? leave_overlay(*view_.watched)
                                        : recover_overlay(*view_.source, *view_.watched);
        if (pending) return *pending;
        if (!progress_.definitions_written) return tidy(Step::write_definitions, Side::source);
        // Last, so that a source with its own name never has writes waiting in an overlay.
        if (is_fenced(*view_.source)) return tidy(Step::unfence, Side::source);
        return release_guest();
    }

    std::optional<Decision> leave_overlay(Watched watched) const {
        // What a libvirtd that died in a call opened or switched, it has forgotten.
        const bool on_overlay = view_.live == Side::overlay;
        const bool strays =
            (view_.destination && view_.destination->watched) || (watched.overlay && !on_overlay);
        if (strays || (on_overlay && (record_.leaving_overlay || progress_.recovered))) {
            if (!view_.qemu) return Step::observe_qemu;
            if (*view_.qemu == Side::destination) return Step::note_switched;
            if (*view_.qemu != view_.live) return restart_guest();
            if (!progress_.strays_closed) return Step::close_strays;
        }
        if (on_overlay) return Step::start_commit;
        return std::nullopt;
    }

    std::optional<Decision> recover_overlay(Naming source, Watched watched) const {
        if (record_.request.method != Method::precopy || !is_fenced(source)) return std::nullopt;
        if (record_.status.overlay_spent) return std::nullopt;
        if (!view_.overlay) return Step::observe_overlay;
        if (*view_.overlay != OverlayState::ahead_of_base) return std::nullopt;
        // Without a restart of ours, a persistent XML on the source shows that someone committed.
        if (record_.leaving_overlay || (view_.defined == Side::source && !record_.restarting)) {
            return cannot_tell(
                "QEMU ended as it left the overlay, after someone had resumed the guest");
        }
        return watched.source ? wait_for_watchers() : Step::merge_overlay;
    }

    /// A last step that keeps failing does not hold up a guest whose XMLs both name its image.
    Decision tidy(Step step, Side home) const {
        const bool may_run = progress_.failed == step && view_.live == home &&
                             (view_.defined == home || view_.defined == Side::elsewhere);
        return may_run && release_guest().step == Step::resume ? Step::resume : step;
    }

    Decision release_guest() const {
        if (record_.restarting && view_.saved && view_.state == DomainState::stopped)
            return Step::restore_guest;
        // Someone saved it while we had it suspended, and it would come back paused.
        if (record_.resume_owed && view_.saved) return Step::resume;
        // Before the commit, our suspension may have hit a run that had only just begun.
        const bool ours = view_.same_run || record_.restarting || !record_.status.committed;
        if (record_.resume_owed && ours && view_.state == DomainState::paused) return Step::resume;
        return Step::finish;
    }

    const CutoverRecord& record_;
    const CutoverView& view_;
    const EndingProgress& progress_;
};

}  // namespace

Decision decide(const CutoverRecord& record, const CutoverView& view,
                const EndingProgress& progress) {
    return Decider(record, view, progress).decide();
}

}  // namespace poolshift::agent::level1
