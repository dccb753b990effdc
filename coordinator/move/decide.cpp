#include "coordinator/move/decide.hpp"

#include "coordinator/move/methods/method.hpp"

namespace poolshift {
namespace {

bool agent_has_it(const MoveRecord& record) {
    return record.state == MoveState::cutting_over && record.attempt && record.attempt->sent &&
           !record.attempt->readers && record.attempt->status.outcome == CutoverOutcome::running;
}

/// Whether the coordinator may back out on its own word.
bool can_back_out(const MoveRecord& record) {
    if (record.state == MoveState::cutting_over)
        return record.attempt && !record.attempt->sent && !record.committed();
    return record.state == MoveState::planning || record.state == MoveState::copying ||
           record.state == MoveState::catching_up;
}

}  // namespace

bool needs_view(const MoveRecord& record) {
    if (record.restored) return true;
    return record.state != MoveState::queued && record.state != MoveState::planning &&
           !agent_has_it(record) && !(record.cancel_requested && can_back_out(record));
}

Decision decide(const MoveRecord& record, const MoveView& view, const Moment& moment) {
    Turn turn{record, view, moment};
    if (record.restored) return decide_restored(turn);
    if (record.cancel_requested && can_back_out(record)) return turn.go(MoveState::backing_out);
    if (!moment.permit.copy && can_park(record) && !record.cancel_requested) return turn.park();
    switch (record.state) {
        case MoveState::queued:
            return turn.go(record.cancel_requested ? MoveState::cancelled : MoveState::planning);
        case MoveState::planning: return turn.act(Action::plan);
        case MoveState::copying:
        case MoveState::catching_up: return decide_copy(turn);
        case MoveState::cutting_over: return method_of(turn.attempt()).cut_over(turn);
        case MoveState::verifying: return decide_verifying(turn);
        case MoveState::retiring: return decide_retiring(turn);
        case MoveState::backing_out: return decide_backing_out(turn);
        default: return turn.act(Action::note);
    }
}

Decision decide_after(const Error& error, const MoveRecord& record, const Moment& moment) {
    const MoveView nothing;
    Turn turn{record, nothing, moment};
    if (record.restored) return turn.wait(error.problem());
    const auto& cause = error.code();
    if (cause == code::data_mismatch) turn.record.set_check({"data", false, error.what()});
    if (record.state == MoveState::planning) {
        const bool may_pass = error.outcome() == Outcome::unknown || cause == code::unreachable ||
                              cause == "host-unreachable" || cause == code::busy;
        return may_pass ? turn.wait(error.problem()) : turn.back_out(error.problem());
    }
    const bool hopeless = cause == code::data_mismatch || cause == code::no_space ||
                          cause == code::no_access ||
                          (cause == code::name_taken && record.state == MoveState::copying);
    return hopeless && can_back_out(record) ? turn.back_out(error.problem())
                                            : turn.wait(error.problem());
}

}  // namespace poolshift
