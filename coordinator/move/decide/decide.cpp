#include "coordinator/move/decide/decide.hpp"

#include "coordinator/move/decide/methods/method.hpp"

namespace poolshift {
namespace {

bool agent_has_it(const MoveRecord& record) {
    return record.state == MoveState::cutting_over && record.attempt && record.attempt->sent &&
           record.attempt->agent_leads() &&
           record.attempt->status.outcome == CutoverOutcome::running;
}

/// Returns whether the coordinator may back out without asking an agent or closing a claim.
bool can_back_out(const MoveRecord& record) {
    if (record.state == MoveState::cutting_over)
        return record.attempt && record.attempt->agent_leads() && !record.attempt->sent;
    return record.state == MoveState::planning || record.state == MoveState::copying ||
           record.state == MoveState::catching_up;
}

/// Returns whether to wait the error out. It is new, since the move passed these checks before.
bool is_temporary_in_planning(const Error& error, const MoveRecord& record) {
    const auto& cause = error.code();
    // A guest may have started after its host was asked and before Ceph was. So only the same
    // watchers at a second look are strangers.
    if (cause == code::unaccounted_watcher) return record.waiting != error.problem();
    // A stalled QEMU lets its watch lapse.
    return error.outcome() == Outcome::unknown || cause == code::unreachable ||
           cause == code::host_unreachable || cause == code::busy || cause == code::no_watcher ||
           cause == code::libvirt_error || is_temporary(error.problem());
}

}  // namespace

bool needs_view(const MoveRecord& record) {
    if (record.restored) return true;
    return record.state != MoveState::queued && record.state != MoveState::planning &&
           !agent_has_it(record) && !(record.asked.cancel_requested && can_back_out(record));
}

Decision decide(const MoveRecord& record, const MoveView& view, const MoveContext& context) {
    Decider decider{record, view, context};
    if (record.restored) return decide_restored(decider);
    if (record.asked.cancel_requested && can_back_out(record)) {
        if (record.asked.refusal) decider.record.error = record.asked.refusal;
        return decider.go(MoveState::backing_out);
    }
    if (!context.permit.copy && can_park(record) && !record.asked.cancel_requested)
        return decider.park();
    switch (record.state) {
        case MoveState::queued:
            return decider.go(record.asked.cancel_requested ? MoveState::cancelled
                                                            : MoveState::planning);
        case MoveState::planning:
            return context.permit.awaits_host ? decider.park() : decider.act(Action::plan);
        case MoveState::copying:
        case MoveState::catching_up: return decide_copy(decider);
        case MoveState::cutting_over: return method_of(decider.attempt()).cut_over(decider);
        case MoveState::verifying:
            if (record.work() == Work::prove) return decide_proving(decider);
            return record.reopens() ? decide_reconnected(decider) : decide_verifying(decider);
        case MoveState::retiring:
            return record.work() == Work::follow ? decide_following(decider)
                                                 : decide_retiring(decider);
        case MoveState::backing_out: return decide_backing_out(decider);
        default: return decider.act(Action::note);
    }
}

Decision decide_after(const Error& error, const MoveRecord& record, const MoveContext& context) {
    const MoveView nothing;
    Decider decider{record, nothing, context};
    if (record.restored) return decider.wait(error.problem());
    const auto& cause = error.code();
    if (cause == code::data_mismatch) decider.record.set_check({"data", false, error.what()});
    if (record.state == MoveState::planning) {
        return is_temporary_in_planning(error, record) ? decider.wait(error.problem())
                                                       : decider.back_out(error.problem());
    }
    const bool hopeless = cause == code::data_mismatch || cause == code::no_space ||
                          cause == code::no_access || cause == code::cannot_undo ||
                          (cause == code::name_taken && record.state == MoveState::copying);
    if (cause == code::data_mismatch && record.work() == Work::prove)
        return decider.fail(
            {code::data_mismatch, error.what(),
             "Remove Glance's copy with `glance stores-delete`, and import it again."});
    if (hopeless && record.work() == Work::prove) return decider.fail(error.problem());
    if (auto& attempt = decider.record.attempt;
        hopeless && record.state == MoveState::cutting_over && attempt && !attempt->agent_leads() &&
        !record.committed() && !attempt->status.problem) {
        attempt->status.problem = error.problem();
        return decider.act(Action::note);
    }
    return hopeless && can_back_out(record) ? decider.back_out(error.problem())
                                            : decider.wait(error.problem());
}

}  // namespace poolshift
