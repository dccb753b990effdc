// A record from a backup may be any number of steps behind, so this decider never trusts it alone.

#include <algorithm>

#include "coordinator/move/decide/decider.hpp"
#include "poolshift/cutover/claim.hpp"

namespace poolshift {

Decision decide_restored(Decider& decider) {
    auto& record = decider.record;
    const auto& source = decider.view.source;
    if (!decider.view.hosts) return decider.act(Action::observe_hosts);
    if (const auto unknown = unreachable_host(decider.hosts())) return decider.wait(*unknown);
    for (const auto& host : decider.hosts()) {
        if (std::ranges::count(host.cutovers, record.id) == 0) continue;
        return decider.wait({code::busy, host.host + " has not ended this move's cutover",
                             "See that agent's log."});
    }

    // A clone's header tells which parent it has, and every step from there on is safe to repeat.
    if (const auto parent = source.info ? source.info->parent : std::nullopt;
        record.work() == Work::follow &&
        (record.state == MoveState::retiring || (parent && parent != record.route.source_parent))) {
        record.restored = false;
        // A record from before the job's own plan does not know the copy yet.
        if (record.state != MoveState::retiring) record.route.destination_parent = parent;
        return decider.go(MoveState::retiring);
    }
    // A source is trashed under that name only once its move is proved.
    const auto retired = record.names().retired(record.request.source.name);
    if (source.info && source.info->trashed && source.info->name == retired) {
        if (!record.cleanup.source_retired) return decider.act(Action::retire_source);
        record.restored = false;
        record.error.reset();
        record.set_check(
            {"restored", true, "it was proved, and its source retired, after the backup"});
        return decider.go(MoveState::complete);
    }

    // The backup was made during the cutover. The claim tells how far the cutover has come since.
    if (const auto& claim = decider.view.claim;
        claim && record.state == MoveState::cutting_over && claim->closed() &&
        claim->data == DataIn::destination && !claim->digest.empty() &&
        !decider.attempt().readers) {
        record.restored = false;
        record.copy.compared = true;
        decider.attempt().request.overlay = claim->request.overlay;
        record.cutovers.overlay_exists = true;
        decider.attempt().status = status_of(*claim);
        return decider.go(MoveState::verifying);
    }

    if (source.naming == Naming::permanent && !is_published(decider.view.destination.naming)) {
        // The move never passed its commit point, so the copy holds nothing that the source lacks.
        record.restored = false;
        // The attempt may have gone further than the record says, and its overlay may hold writes.
        auto& attempt = record.attempt ? *record.attempt : record.attempt.emplace();
        attempt.sent = true;
        attempt.status = {};
        return decider.back_out({code::restored,
                                 "the journal was restored from a backup during this move",
                                 "The volume is where it was. Move again."});
    }
    // From the commit point on, each step rests on what is observed, and none can undo the move.
    if (is_fenced(source.naming) && source.info && record.committed() &&
        record.state != MoveState::cutting_over) {
        record.restored = false;
        return !record.cleanup.source_retired ? decider.go(MoveState::verifying)
                                              : decider.act(Action::note);
    }
    return decider.halt(
        {code::restored,
         "the journal was restored from a backup, and the images have changed since in a way that "
         "it does not explain",
         remedy_by_choice(record.id)});
}

}  // namespace poolshift
