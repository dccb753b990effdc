#include "coordinator/move/recover/choice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/plan/placeholder.hpp"
#include "coordinator/move/recover/candidates.hpp"

namespace poolshift {
namespace {

/// Trashes the image as "...-rejected": after a restore, a retired source's name counts as proof.
void reject(const Candidates& all, const Candidate& other) {
    const auto name =
        (other.role == Kept::source ? all.move.names().retired(other.spec.name) : other.aside) +
        "-rejected";
    const auto info = other.image.id.empty() ? std::nullopt : all.storage.inspect(other.image);
    // An image that someone has renamed or trashed is left alone.
    if (!info ||
        (info->name != name && (info->trashed || MoveNames::move_of(info->name) != all.move.id)))
        return;
    if (!info->trashed)
        all.storage.rename(other.image, info->name == name ? other.aside : info->name, name);
    all.storage.trash(other.image, name, until_purged);
}

void repoint(const Candidates& all, Hosts& hosts) {
    const auto to =
        all.choice == Kept::destination ? all.move.route.destination : Location{all.kept.spec};
    for (const auto& other : all.others) {
        for (const auto& user : all.users(other))
            hosts.repoint(user.host->host, {user.domain->uuid, {other.spec, to, all.clusters}});
    }
}

/// Returns a cutover request for the candidates, with the names that the move's cutover used.
CutoverRequest request_for(const Candidates& all) {
    auto request = all.move.cutover();
    const auto& copy = all.choice == Kept::destination ? all.kept : all.others.back();
    request.destination = all.is_there(copy) ? copy.image : ImageRef{};
    request.overlay = all.overlay ? all.overlay->image : ImageRef{};
    if (all.overlay) request.terms.overlay.image = all.overlay->spec;
    request.terms.tombstone |= all.storage.has_tombstone(request.relocation.from);
    return request;
}

void leave_only_the_kept(const Candidates& all, const Recovery& recovery) {
    auto& storage = all.storage;
    auto& effects = recovery.rescue.effects;
    const auto& kept = all.kept;
    const auto request = request_for(all);
    require_closed(all);
    // No guest may start on an image that is to be trashed, or on one that is half merged.
    unpublish_overlay(storage, effects, request);
    if (all.choice != Kept::destination && !request.destination.id.empty())
        unpublish(storage, request);
    if (all.choice != Kept::source && Source::of(request).naming(storage) != Naming::neither)
        fence(storage, request);
    // A guest may have been started just before the names changed.
    require_closed(all);
    if (all.choice == Kept::overlay)
        storage.merge_overlay(all.overlay.value().image, kept.image, [](const PassProgress&) {});
    repoint(all, recovery.hosts);
    for (const auto& other : all.others) reject(all, other);
    // A host that returns would follow the claim to the destination.
    if (all.choice != Kept::destination) {
        if (auto claim = StoredClaim::read(storage, all.move.route.source, all.move.id))
            claim->erase(storage);
    }
    // The name comes last, so that a repeat cannot merge the overlay over a guest's later writes.
    settle_names(storage, effects, request,
                 all.choice == Kept::destination ? DataIn::destination : DataIn::source);
    storage.remove_tombstone(all.move.request.source);
    if (all.choice != Kept::destination) return_placeholder(storage, all.move);
}

/// Workflows take a failed move's volume to be on its source, unless it is `forgotten`.
Problem outcome(const Candidates& all) {
    return {all.choice == Kept::destination ? code::forgotten : code::images_diverged,
            fmt::format("the move was not proved, and an operator kept the {}: the volume is {}",
                        name_of(all.choice), to_string(all.kept.spec)),
            "Its other images are in the trash. `poolshift verify` finds any definition on a "
            "host that was down."};
}

}  // namespace

bool awaits_choice(const MoveRecord& move) {
    if (!move.error) return false;
    if (move.error->code == code::forgotten) return true;
    return move.state == MoveState::needs_attention &&
           std::ranges::any_of(
               std::array{code::agent_contradicted, code::destination_gone, code::images_diverged,
                          code::overlay_written, code::proof_failed, code::restored},
               [&](Code code) { return move.error->code == code; });
}

void check_choice(const Recovery& recovery, const MoveRecord& move, Kept kept) {
    check_candidates(Candidates(recovery, move, kept), recovery.journal);
}

void keep_only(const Recovery& recovery, const MoveRecord& move, Kept kept) {
    if (!awaits_choice(move)) {
        throw Error(code::conflict, fmt::format("the images of move {} have not diverged", move.id),
                    fmt::format("See `poolshift show {}`.", move.id));
    }
    log::info(log::job(move.id),
              fmt::format("{} asks: keep the {}", recovery.order.by, name_of(kept)));
    const Candidates all(recovery, move, kept);
    check_candidates(all, recovery.journal);
    check_hosts(all);
    leave_only_the_kept(all, recovery);
    recovery.journal.modify(move.id, [&](MoveRecord& ended) {
        note_order(ended.asked.orders, recovery.order);
        ended.enter(MoveState::failed, recovery.order.at);
        ended.error = outcome(all);
    });
    recovery.hosts.wake();
}

}  // namespace poolshift
