// What the methods share of one attempt at the cutover.

#include <fmt/core.h>

#include "coordinator/move/methods/method.hpp"
#include "poolshift/model/claim.hpp"

namespace poolshift {
namespace {

/// In a row. At level 1 the move then fails, and later it needs attention and keeps its copy.
constexpr int max_failed_attempts = 5;
constexpr int max_failed_attempts_kept = 10;
/// At level 1, with those that found the guest busy.
constexpr int max_attempts = 50;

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
    const bool half_way = is_fenced(view.source.naming) || is_published(view.destination.naming);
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

}  // namespace

Decision try_again(Turn& turn, Problem why) {
    auto& record = turn.record;
    auto& copy = record.copy;
    const bool keeps_copy = turn.attempt().request.terms.has_value();
    copy.dirty = copy.dirty || turn.attempt().status.destination_written;
    copy.rounds = 0;
    if (keeps_copy) copy.compared = false;
    if (why.code == code::data_mismatch) record.set_check({"data", false, why.message});
    if (record.cancel_requested || why.code == code::data_mismatch || why.code == code::no_space ||
        why.code == code::name_taken) {
        return turn.back_out(std::move(why));
    }
    record.guest_busy = why.code == code::busy;
    if (!record.guest_busy) ++record.failed_attempts;
    auto decision = turn.go(MoveState::catching_up);
    if (keeps_copy
            ? record.failed_attempts < max_failed_attempts_kept
            : record.failed_attempts < max_failed_attempts && record.attempts < max_attempts) {
        if (record.guest_busy) decision.action = Action::wait;
        return decision;
    }
    why.message = fmt::format("the cutover backed out {} times, last because {}", record.attempts,
                              why.message);
    if (keeps_copy) {
        why.remedy = "The guest is on the source, and the copy is kept. " + why.remedy;
        return turn.halt(std::move(why));
    }
    if (why.remedy.empty()) why.remedy = "The guest is on the source. Move again when it is quiet.";
    return turn.back_out(std::move(why));
}

std::optional<Problem> surprise(Turn& turn, const Placement& placement) {
    if (turn.view.name_taken)
        return Problem{code::name_taken, "the destination's name was taken",
                       "Choose another --name."};
    if (!turn.view.destination.info) return Problem{"changed", "the destination was removed"};
    const auto& request = turn.attempt().request;
    if (fingerprint(turn.source(), request) != request.source_fingerprint)
        return Problem{"changed", "the source's size, snapshots or settings changed"};
    return placement.delay;
}

Decision with_agent(Turn& turn, bool overlay) {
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
    if (!attempt.sent && !turn.view.source.info)
        return try_again(turn, {"changed", "the source was removed"});
    if (overlay && attempt.request.overlay.id.empty()) {
        turn.record.overlay_exists = true;
        return turn.act(Action::create_overlay);
    }
    if (!attempt.sent && attempt.claimed()) {
        turn.record.overlay_exists = true;
        return turn.act(Action::create_claim);
    }
    attempt.sent = true;
    attempt.request.abandon = turn.record.cancel_requested;
    // An upgrade of the host waits for this cutover, and the guest's other disks wait for that.
    const auto& permit = turn.moment.permit;
    if (auto& terms = attempt.request.terms)
        terms->together =
            permit.held_hosts.contains(attempt.host) ? std::vector<std::string>() : permit.together;
    return turn.act(Action::ask_agent);
}

}  // namespace poolshift
