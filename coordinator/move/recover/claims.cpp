#include "coordinator/move/recover/claims.hpp"

#include <fmt/core.h>

#include "poolshift/model/storage/storage.hpp"

namespace poolshift {
namespace {

bool has_own_destination(Storage& storage, const CutoverRequest& request, const MoveRecord& move) {
    const auto& name = move.route.destination.image;
    if (request.destination == move.destination()) return true;
    // A backup may be from before the copy was made.
    return move.restored && (storage.find(move.staging()) == request.destination ||
                             storage.find(name) == request.destination);
}

bool has_own_overlay(Storage& storage, const CutoverRequest& request, const MoveRecord& move) {
    const auto& overlay = request.terms.overlay.image;
    if (request.overlay.id.empty()) return overlay.name.empty();
    if (overlay.name != move.names().overlay(request.attempt) ||
        overlay.pool != request.overlay.pool ||
        (overlay.pool != move.route.source.pool && overlay.pool != move.destination().pool))
        return false;
    const auto info = storage.inspect(request.overlay);
    return !info || info->name.starts_with(overlay.name) ||
           (move.attempt && move.attempt->request.overlay == request.overlay);
}

}  // namespace

std::optional<StoredClaim> claim_of(Storage& storage, const MoveRecord& move) {
    auto claim = StoredClaim::read(storage, move.route.source, move.id);
    if (!claim) return claim;
    const auto& request = (*claim)->request;
    if (request.source == move.route.source && request.relocation.from == move.request.source &&
        request.relocation.to == move.route.destination &&
        has_own_destination(storage, request, move) && has_own_overlay(storage, request, move))
        return claim;
    throw Error(code::bad_record,
                fmt::format("the claim in {} names other images than move {} has",
                            to_string(move.request.source), move.id),
                fmt::format("Nothing was changed. Find out who has written to that image's header, "
                            "and end the move with `poolshift forget {}`.",
                            move.id));
}

Error cutover_not_ended(const std::string& move) {
    return {code::overlay_written, "the cutover has not ended, so its images may hold writes",
            fmt::format("Stop the guest, and run `poolshift recover {}`.", move)};
}

void require_spent(Storage& storage, const MoveRecord& move, const std::optional<Claim>& claim,
                   bool vouched_for) {
    if (claim && !claim->closed() && claim->request.has_writer() && !claim->clients.empty())
        throw cutover_not_ended(move.id);
    if (vouched_for) return;
    // Without a claim, an overlay that has lost its name was dealt with when the claim was closed.
    const auto [name, overlay] = claim ? find_overlay(storage, claim->request.terms.overlay.image)
                                       : std::pair(move.overlay(), storage.find(move.overlay()));
    if (!overlay || !storage.inspect(*overlay)) return;
    const bool in_source = !claim || claim->data == DataIn::source;
    if (!storage.watchers(*overlay).empty() ||
        (in_source && storage.overlay_is_ahead(*overlay, move.route.source))) {
        throw Error(code::overlay_written,
                    to_string(name) + " is open, or holds writes that the source lacks",
                    remedy_by_choice(move.id));
    }
}

}  // namespace poolshift
