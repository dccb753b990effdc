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
    if (const auto done = journal.moves.look_up(*asked.undo)) require_undoable(*done, asked);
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
         dispatcher.promised(), true, [this] { return workflows.drivers(real_clock()); }});
}

ResolvedRequest Intake::resolved(const MoveRequest& asked) const {
    return resolve(completed(asked, journal), *daemon.config());
}

Route Intake::route(const ResolvedRequest& request) const {
    if (const auto taken = journal.moves.taken(request.asked.source, request.destination))
        throw Error(*taken);
    Route route;
    plan([&](const Planning& planning) { route = plan_move(request, planning).route; });
    return route;
}

std::optional<MoveRecord> Intake::earlier(const MoveRequest& asked) const {
    const auto request = resolved(asked);
    const auto& source = request.asked.source;
    const auto under_way = journal.moves.unfinished([&](const MoveRecord& move) {
        return move.work() == Work::move && move.request.source == source &&
               move.route.destination.image == request.destination;
    });
    if (!under_way.empty()) return under_way.front();
    const auto storage = ceph.connect();
    const auto there = storage->exists(request.destination.pool)
                           ? storage->find(request.destination)
                           : std::nullopt;
    if (!there ||
        (source != request.destination && storage->exists(source.pool) && storage->find(source)))
        return std::nullopt;
    // The history outlasts the purge of the source.
    constexpr std::size_t page = 1000;
    for (auto moves = journal.history.moves({}, page); !moves.empty();
         moves = journal.history.moves(moves.back().id, page)) {
        const auto found = std::ranges::find_if(moves, [&](const MoveRecord& move) {
            return move.state == MoveState::complete && move.destination() == *there &&
                   move.request.source == source && move.request.data_pool == asked.data_pool;
        });
        if (found != moves.end()) return *found;
    }
    return std::nullopt;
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
