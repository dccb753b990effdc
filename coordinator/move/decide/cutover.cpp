// The methods share these steps of an attempt at the cutover.

#include <fmt/core.h>

#include "coordinator/move/decide/methods/method.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift {
namespace {

/// After this many failed attempts in a row, the move needs attention. It keeps its copy.
constexpr int max_failed_attempts = 10;

/// Checks the names too, since an agent that has lost its state says "backed out" of any cutover.
Decision after_agent_backed_out(Decider& decider) {
    const auto& view = decider.view;
    if (is_fenced(view.source.naming) || is_published(view.destination.naming)) {
        return decider.halt(
            {code::agent_contradicted,
             decider.attempt().host +
                 " says that it backed out, and the images' names say that it did not",
             remedy_by_choice(decider.record.id)});
    }
    return try_again(decider, decider.attempt().status.problem.value_or(Problem{}));
}

}  // namespace

Decision try_again(Decider& decider, Problem why) {
    auto& record = decider.record;
    auto& copy = record.copy;
    copy.dirty = copy.dirty || decider.attempt().status.destination_written;
    copy.compared = false;
    if (why.code == code::data_mismatch) record.set_check({"data", false, why.message});
    if (record.asked.cancel_requested || why.code == code::data_mismatch ||
        why.code == code::no_space || why.code == code::no_access || why.code == code::name_taken ||
        why.code == code::unflushed_cache || why.code == code::qemu_login) {
        return decider.back_out(std::move(why));
    }
    // If libvirt gives the same error twice, more attempts would only hide the cause.
    const bool refused_again = why.code == code::libvirt_error && record.extra.backed_out == why;
    record.extra.backed_out = why;
    if (why.code == code::outrun) record.extra.outrun = true;
    record.cutovers.guest_busy = why.code == code::busy;
    if (!record.cutovers.guest_busy) ++record.cutovers.failed_attempts;
    auto decision = decider.go(MoveState::catching_up);
    if (record.cutovers.failed_attempts < max_failed_attempts && !refused_again) {
        if (record.cutovers.guest_busy) decision.action = Action::wait;
        return decision;
    }
    why.message = fmt::format("the cutover backed out {} times, last because {}",
                              record.cutovers.attempts, why.message);
    why.remedy = "The guest is on the source, and the copy is kept. " + why.remedy;
    return decider.halt(std::move(why));
}

std::optional<Decision> lead_cutover(Decider& decider) {
    auto& attempt = decider.attempt();
    auto& status = attempt.status;
    const auto& source = decider.view.source;
    const auto& claim = decider.view.claim;
    if (!status.problem && decider.record.asked.cancel_requested)
        status.problem = Problem{code::interrupted, "it was cancelled"};
    if (!status.problem &&
        (!source.info || source.naming == Naming::neither || source.info->trashed))
        status.problem = Problem{code::changed, "the source was renamed, trashed or removed"};
    if (status.problem || (claim && claim->holder != Holder::agent))
        return decider.act(Action::end_cutover);
    if (!attempt.claimed()) return std::nullopt;
    // Without its claim, nothing shows that the source has stood still since it was copied.
    if (!claim)
        return decider.act(status.proof.empty() ? Action::create_claim : Action::end_cutover);
    if (claim->clients != decider.record.clients) return decider.act(Action::hold_claim);
    return std::nullopt;
}

std::optional<Problem> obstacle_to_commit(Decider& decider, const Placement& placement) {
    if (decider.view.name_taken)
        return Problem{code::name_taken, "the destination's name was taken",
                       "Choose another --name."};
    if (!decider.view.destination.info)
        return Problem{code::changed, "the destination was removed"};
    const auto& request = decider.attempt().request;
    if (fingerprint(decider.source(), request) != request.source_fingerprint)
        return Problem{code::changed, "the source's size, snapshots or settings changed"};
    return placement.delay;
}

Decision with_agent(Decider& decider, bool overlay) {
    auto& attempt = decider.attempt();
    switch (attempt.status.outcome) {
        case CutoverOutcome::switched: return decider.go(MoveState::verifying);
        case CutoverOutcome::backed_out: return after_agent_backed_out(decider);
        case CutoverOutcome::needs_attention:
            return decider.halt(attempt.status.problem.value_or(Problem{}));
        case CutoverOutcome::running: break;
    }
    if (!attempt.sent && decider.context.permit.held_hosts.contains(attempt.host))
        return try_again(decider, host_held(attempt.host));
    if (!attempt.sent && !decider.view.source.info)
        return try_again(decider, {code::changed, "the source was removed"});
    if (overlay && attempt.request.overlay.id.empty()) {
        decider.record.cutovers.overlay_exists = true;
        return decider.act(Action::create_overlay);
    }
    if (!attempt.sent) {
        decider.record.cutovers.overlay_exists = true;
        return decider.act(Action::create_claim);
    }
    attempt.request.abandon = decider.record.asked.cancel_requested;
    // The host's upgrade waits for this cutover, and the guest's other disks wait for the upgrade.
    const auto& permit = decider.context.permit;
    attempt.request.terms.together =
        permit.held_hosts.contains(attempt.host) ? std::vector<std::string>() : permit.together;
    return decider.act(Action::ask_agent);
}

}  // namespace poolshift
