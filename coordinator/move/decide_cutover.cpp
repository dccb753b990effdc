// One attempt at the cutover: the agent's under a guest, and otherwise the coordinator's own.

#include <fmt/core.h>

#include "coordinator/move/turn.hpp"

namespace poolshift {
namespace {

Decision try_again(Turn& turn, Problem why) {
    auto& record = turn.record;
    auto& copy = record.copy;
    copy.dirty = copy.dirty || turn.attempt().status.destination_written;
    copy.rounds = 0;
    if (why.code == code::data_mismatch) record.set_check({"data", false, why.message});
    if (record.cancel_requested || why.code == code::data_mismatch || why.code == code::no_space ||
        why.code == code::name_taken) {
        return turn.back_out(std::move(why));
    }
    record.guest_busy = why.code == code::busy;
    if (!record.guest_busy) ++record.failed_attempts;
    if (record.failed_attempts >= max_failed_attempts || record.attempts >= max_attempts) {
        why.message = fmt::format("the cutover backed out {} times, last because {}",
                                  record.attempts, why.message);
        if (why.remedy.empty())
            why.remedy = "The guest is on the source. Move again when it is quiet.";
        return turn.back_out(std::move(why));
    }
    auto decision = turn.go(MoveState::catching_up);
    if (why.code == code::busy) decision.action = Action::wait;
    return decision;
}

/// The guest's QEMU has the source open and nothing else, so it has all its writes there.
bool never_left_source(Turn& turn) {
    const auto& view = turn.view;
    return view.source.watchers == std::vector{turn.attempt().request.watcher} &&
           view.destination.naming == Naming::temporary && view.destination.watchers.empty() &&
           (!view.overlay_watchers || view.overlay_watchers->empty());
}

/// An agent that has lost its state would say "backed out" of a cutover that it never saw end.
Decision after_agent_backed_out(Turn& turn) {
    const auto& view = turn.view;
    const bool half_way =
        view.source.naming == Naming::temporary || view.source.naming == Naming::torn ||
        view.destination.naming == Naming::usual || view.destination.naming == Naming::torn;
    // Otherwise it is a fence that came late, which the next step undoes.
    if (half_way && !never_left_source(turn)) {
        return turn.halt({"agent-contradicted",
                          turn.attempt().host +
                              " says that it backed out, and the images' names say that it did not",
                          fmt::format("Follow \"Images that diverged\" in docs/recovery.md, and "
                                      "end the move with `poolshift forget {}`.",
                                      turn.record.id)});
    }
    return try_again(turn, turn.attempt().status.problem.value_or(Problem{}));
}

Decision with_agent(Turn& turn) {
    auto& attempt = turn.attempt();
    switch (attempt.status.outcome) {
        case CutoverOutcome::switched: return turn.go(MoveState::verifying);
        case CutoverOutcome::backed_out: return after_agent_backed_out(turn);
        case CutoverOutcome::needs_attention:
            return turn.halt(attempt.status.problem.value_or(Problem{}));
        case CutoverOutcome::running: break;
    }
    if (!attempt.sent && turn.moment.permit.held_hosts.contains(attempt.host))
        return try_again(turn, {code::busy, attempt.host + " is being upgraded"});
    if (attempt.request.method == Method::precopy && attempt.request.overlay.id.empty()) {
        if (!turn.view.source.info) return try_again(turn, {"changed", "the source was removed"});
        turn.record.overlay_exists = true;
        return turn.act(Action::create_overlay);
    }
    attempt.sent = true;
    attempt.request.abandon = turn.record.cancel_requested;
    return turn.act(Action::ask_agent);
}

/// Looked at after the fence, and again before the commit. A guest that opened the source just
/// before the fence is active in libvirt by then, even if it has no watch yet.
std::optional<Problem> surprise(Turn& turn) {
    if (turn.view.name_taken)
        return Problem{code::name_taken, "the destination's name was taken",
                       "Choose another --name."};
    if (!turn.view.destination.info) return Problem{"changed", "the destination was removed"};
    if (fingerprint(turn.source(), turn.record.names()) !=
        turn.attempt().request.source_fingerprint) {
        return Problem{"changed", "the source's size, snapshots or settings changed"};
    }
    const auto placement = turn.placement();
    if (placement.guest) return Problem{"changed", "a guest opened the source"};
    return placement.refusal ? placement.refusal : placement.delay;
}

Decision without_guest(Turn& turn) {
    auto& status = turn.attempt().status;
    const auto naming = turn.view.source.naming;
    if (status.committed) {
        return turn.view.destination.naming == Naming::usual
                   ? turn.go(MoveState::verifying)
                   : turn.act(Action::publish_destination);
    }
    if (naming == Naming::neither || !turn.view.source.info)
        return try_again(turn, {"changed", "the source was renamed or removed"});
    if (status.problem)
        return naming == Naming::usual ? try_again(turn, *status.problem)
                                       : turn.act(Action::unfence_source);
    if (naming != Naming::temporary) return turn.act(Action::fence_source);
    if (!turn.view.hosts) return turn.act(Action::observe_hosts);
    status.problem = surprise(turn);
    if (status.problem) return turn.act(Action::note);
    if (status.seal.empty()) {
        status.destination_written = true;
        return turn.act(Action::copy_final);
    }
    if (!turn.record.copy.compared) return turn.act(Action::compare);
    status.committed = true;
    status.outcome = CutoverOutcome::switched;
    return turn.act(Action::publish_destination);
}

}  // namespace

Decision decide_cutover(Turn& turn) {
    return turn.attempt().live() ? with_agent(turn) : without_guest(turn);
}

}  // namespace poolshift
