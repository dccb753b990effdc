#include "coordinator/move/recover.hpp"

#include <fmt/core.h>

#include "coordinator/move/planner.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {
namespace {

DataIn verdict_for(Kept kept, const Claim& claim) {
    if (kept == Kept::destination) return DataIn::destination;
    if (kept == Kept::source) return DataIn::source;
    if (!claim.request.overlay.id.empty()) return DataIn::overlay;
    throw Error(code::bad_request, "this move has no overlay",
                "Keep the source or the destination.");
}

/// From Ceph, since a record from a backup may not know of the attempt.
std::optional<Claim> claim_of(Storage& storage, const MoveRecord& move) {
    const auto claim = StoredClaim::read(storage, move.route.source);
    return claim && (*claim)->request.move == move.id ? std::optional(**claim) : std::nullopt;
}

/// Of a move that was forgotten, and so clears nothing up by itself. `claim` is from before the
/// rescue.
void trash_overlay(Storage& storage, const Claim& claim) {
    const auto& request = claim.request;
    const auto& overlay = request.terms.value().overlay.image;
    if (request.overlay.id.empty() || storage.find(overlay) != request.overlay) return;
    // A guest may have been started on it since the cutover ended.
    if (claim.closed() &&
        (!storage.watchers(request.overlay).empty() ||
         (claim.data == DataIn::source &&
          storage.overlay_state(request.overlay, request.source) == OverlayState::ahead_of_base))) {
        throw Error(
            code::conflict,
            fmt::format("that cutover had ended already, and {} is open or differs from the source",
                        to_string(overlay)),
            "Find out which of the two the guest has used since. If it is the source, put the "
            "overlay into the trash with `rbd trash mv`.");
    }
    storage.trash(request.overlay, overlay.name, std::chrono::days(7));
}

}  // namespace

void recover_guest(MoveJournal& journal, Rescue rescue, const std::string& id,
                   const RecoverRequest& request, const Order& order) {
    const auto asked = claim_of(rescue.storage, journal.get(id));
    if (!asked) {
        require_level_2(fleet_level().level, "`recover`");
        throw Error(code::conflict, fmt::format("move {} has no cutover to recover from", id),
                    fmt::format("See `poolshift show {}`.", id));
    }
    std::vector claims{*asked};
    for (const auto& move : journal.unfinished()) {
        if (request.keep || move.id == id || !move.attempt ||
            move.attempt->request.disk.domain != asked->request.disk.domain)
            continue;
        if (const auto claim = claim_of(rescue.storage, move)) claims.push_back(*claim);
    }
    if (request.keep) {
        rescue.verdict = verdict_for(*request.keep, *asked);
        if (asked->closed()) {
            throw Error(code::conflict,
                        fmt::format("that cutover has ended, with the data in the {}",
                                    name_of(asked->data)));
        }
    }
    for (const auto& claim : claims) {
        log::info(log::job(claim.request.move), order.by + " asks: recover");
        rescue.run(claim.request);
        if (has_ended(journal.get(claim.request.move).state)) trash_overlay(rescue.storage, claim);
        journal.modify(claim.request.move, [&](MoveRecord& move) {
            note_order(move.asked.orders, order);
            if (move.state == MoveState::needs_attention) request_retry(move, order.at);
        });
    }
}

}  // namespace poolshift
