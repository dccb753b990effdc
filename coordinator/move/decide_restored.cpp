// A record from a backup may be any number of steps behind. Nothing is done on its word.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/turn.hpp"

namespace poolshift {

Decision decide_restored(Turn& turn) {
    auto& record = turn.record;
    const auto& source = turn.view.source;
    if (!turn.view.hosts) return turn.act(Action::observe_hosts);
    if (const auto unknown = unreachable_host(turn.hosts())) return turn.wait(*unknown);
    for (const auto& host : turn.hosts()) {
        if (std::ranges::count(host.cutovers, record.id) == 0) continue;
        return turn.wait({code::busy, host.host + " has not ended this move's cutover",
                          "See that agent's log."});
    }

    // A source is trashed under its fenced name only once its move is proved.
    const auto fenced = record.names().fenced(record.request.source.name);
    if (source.info && source.info->trashed && source.info->name == fenced) {
        if (!record.source_retired) return turn.act(Action::retire_source);
        record.restored = false;
        record.error.reset();
        record.set_check(
            {"restored", true, "it was proved, and its source retired, after the backup"});
        return turn.go(MoveState::complete);
    }

    if (source.naming == Naming::usual && !is_published(turn.view.destination.naming)) {
        // It never passed its commit point, so its copy holds nothing that the source lacks.
        record.restored = false;
        // The attempt may have gone further than the record says, and its overlay hold writes.
        auto& attempt = record.attempt ? *record.attempt : record.attempt.emplace();
        attempt.sent = true;
        attempt.status = {};
        return turn.back_out({"restored", "the journal was restored from a backup during this move",
                              "The volume is where it was. Move again."});
    }
    // From the commit point on, each step rests on what is observed, and none can undo the move.
    if (is_fenced(source.naming) && source.info && record.committed() &&
        record.state != MoveState::cutting_over) {
        record.restored = false;
        return turn.can_repeat_proof() && !record.source_retired ? turn.go(MoveState::verifying)
                                                                 : turn.act(Action::note);
    }
    return turn.halt(
        {"restored",
         "the journal was restored from a backup, and the images have changed since in a way that "
         "it does not explain",
         fmt::format(
             "Nothing was touched. Follow \"After a restore\" in docs/upgrading.md, and end "
             "the move with `poolshift forget {}`.",
             record.id)});
}

}  // namespace poolshift
