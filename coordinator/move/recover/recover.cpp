#include "coordinator/move/recover/recover.hpp"

#include <fmt/core.h>

#include <mutex>

#include "coordinator/move/recover/claims.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {
namespace {

DataIn verdict_for(Kept kept) {
    if (kept == Kept::destination) return DataIn::destination;
    return kept == Kept::source ? DataIn::source : DataIn::overlay;
}

std::optional<Claim> present_claim(Storage& storage, const MoveRecord& move) {
    const auto claim = claim_of(storage, move);
    return claim ? std::optional(**claim) : std::nullopt;
}

/// Trashes the overlay of a forgotten move, which clears nothing up by itself. `claim` is from
/// before the rescue.
void trash_overlay(Storage& storage, const MoveRecord& move, const Claim& claim) {
    const auto& request = claim.request;
    if (request.overlay.id.empty()) return;
    const auto [overlay, image] = find_overlay(storage, request.terms.overlay.image);
    if (image != request.overlay) return;
    // A guest may have been started on the overlay since the cutover ended.
    if (claim.closed()) require_spent(storage, move, claim, false);
    storage.trash(request.overlay, overlay.name, until_purged);
}

void retry_after_rescue(const Recovery& recovery, const std::string& id) {
    recovery.journal.modify(id, [&](MoveRecord& move) {
        note_order(move.asked.orders, recovery.order);
        if (move.state == MoveState::needs_attention) request_retry(move, recovery.order.at);
    });
}

void recover_by_choice(const Recovery& recovery, const std::string& id, Kept kept) {
    // Two choices at once could each trash what the other keeps.
    static std::mutex choosing;
    const std::unique_lock lock(choosing, std::try_to_lock);
    if (!lock) throw Error(code::busy, "another `recover --keep` is at work", "Ask again later.");
    const auto move = recovery.journal.get(id);
    auto rescue = recovery.rescue;
    const auto open = present_claim(rescue.storage, move);
    if (!open || open->closed()) return keep_only(recovery, move, kept);
    check_choice(recovery, move, kept);
    rescue.verdict = verdict_for(kept);
    log::info(log::job(id), recovery.order.by + " asks: recover");
    const auto closed = rescue.run(open->request).value_or(*open);
    const bool switched = closed.data == DataIn::destination;
    const bool can_complete =
        switched && !closed.digest.empty() && !has_ended(move.state) && !move.restored;
    if (can_complete || !awaits_choice(move)) return retry_after_rescue(recovery, id);
    keep_only(recovery, move, switched ? Kept::destination : Kept::source);
}

}  // namespace

void recover_guest(const Recovery& recovery, const std::string& id, const RecoverRequest& request) {
    auto& journal = recovery.journal;
    auto& storage = recovery.rescue.storage;
    if (request.keep) return recover_by_choice(recovery, id, *request.keep);
    const auto asked = present_claim(storage, journal.get(id));
    if (!asked) {
        throw Error(code::conflict, fmt::format("move {} has no cutover to recover from", id),
                    fmt::format("See `poolshift show {}`.", id));
    }
    std::vector claims{*asked};
    for (const auto& move : journal.unfinished()) {
        if (move.id == id || !move.attempt || !asked->request.has_writer() ||
            move.attempt->request.disk.domain != asked->request.disk.domain)
            continue;
        if (const auto claim = present_claim(storage, move)) claims.push_back(*claim);
    }
    for (const auto& claim : claims) {
        log::info(log::job(claim.request.move), recovery.order.by + " asks: recover");
        recovery.rescue.run(claim.request);
        if (const auto move = journal.get(claim.request.move); has_ended(move.state))
            trash_overlay(storage, move, claim);
        retry_after_rescue(recovery, claim.request.move);
    }
}

}  // namespace poolshift
