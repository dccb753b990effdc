#include "coordinator/server/intake.hpp"

#include <fmt/core.h>

#include "coordinator/move/plan/undo.hpp"
#include "poolshift/model/storage/storage.hpp"
#include "poolshift/support/log.hpp"

namespace poolshift {
namespace {

/// Fills in an undo's request, which names only the earlier move. That move may have been pruned.
MoveRequest completed(const MoveRequest& asked, const Journal& journal) {
    if (!asked.undo) return asked;
    try {
        require_undoable(*asked.undo, journal.moves.get(*asked.undo).request, asked);
    } catch (const Error& error) {
        if (error.code() != code::not_found) throw;
    }
    const auto& retired = journal.retired.index();
    if (const auto undone = retired.of_move(*asked.undo))
        return undo_request(asked, {.source = undone->name, .move = undone->move}, retired);
    const auto move = journal.moves.get(*asked.undo);
    if (move.state == MoveState::complete) return undo_request(asked, entry_of(move), retired);
    throw Error(code::cannot_undo, fmt::format("move {} is {}", move.id, name_of(move.state)),
                has_ended(move.state)
                    ? fmt::format("See `poolshift show {}`.", move.id)
                    : fmt::format("Run `poolshift cancel {}`, or let it complete first.", move.id));
}

}  // namespace

void Intake::plan(const std::function<void(const Planning&)>& use) const {
    use({*daemon.config(), journal.retired.index(), *ceph.connect(), hosts, fleet_level().writing,
         dispatcher.promised()});
}

ResolvedRequest Intake::resolved(const MoveRequest& asked) const {
    return resolve(completed(asked, journal), daemon.config()->types);
}

Route Intake::route(const ResolvedRequest& request) const {
    if (const auto taken = journal.moves.taken(request.asked.source, request.destination))
        throw Error(*taken);
    Route route;
    plan([&](const Planning& planning) { route = plan_move(request, planning).route; });
    return route;
}

MoveRecord Intake::submit(const MoveRequest& asked, const std::string& key,
                          const Order& order) const {
    auto record = journal.moves.find_by_key(key);
    if (!record) {
        try {
            const auto request = resolved(asked);
            const auto planned = route(request);
            auto fresh = new_move(journal.moves.new_id(order.at), request.asked, planned, order);
            fresh.key = key;
            record = journal.moves.add(fresh);
            log::info(log::job(record->id), fmt::format("{} asks to move {} to {}", order.by,
                                                        to_string(request.asked.source),
                                                        to_string(planned.destination.image)));
        } catch (const Error&) {
            // The error may come from a repeat of this request that was journalled meanwhile.
            record = journal.moves.find_by_key(key);
            if (!record) throw;
        }
    }
    if (asked.undo ? record->request.undo != asked.undo : record->request != asked) {
        throw Error(
            code::conflict,
            fmt::format("that idempotency key belongs to move {}, which was asked for differently",
                        record->id),
            "Use a new key for each move.");
    }
    return *record;
}

}  // namespace poolshift
