#include "coordinator/move/choice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/candidates.hpp"
#include "coordinator/move/placeholder.hpp"

namespace poolshift {
namespace {

/// Under a name of its own: after a restore, a fenced source in the trash counts as proved.
void reject(const Candidates& all, const Candidate& other, Millis deferment) {
    const auto name =
        (other.role == Kept::source ? all.move.names().retired(other.spec.name) : other.aside) +
        "-rejected";
    if (other.image.id.empty() ||
        (!all.is_there(other) && all.storage.find({other.spec.pool, name}) != other.image))
        return;
    all.storage.rename(other.image, other.aside, name);
    all.storage.trash(other.image, name, deferment);
}

void repoint(const Candidates& all, Hosts& hosts) {
    const auto to =
        all.choice == Kept::destination ? all.move.route.destination : Location{all.kept.spec};
    for (const auto& other : all.others) {
        for (const auto& user : all.users(other))
            hosts.repoint(user.host->host, {user.domain->uuid, {other.spec, to, all.clusters}});
    }
}

void leave_only_the_kept(const Candidates& all, const Recovery& recovery) {
    auto& storage = all.storage;
    const auto& kept = all.kept;
    require_closed(all);
    for (const auto& other : all.others) {
        if (other.aside != other.spec.name && all.is_there(other))
            storage.rename(other.image, other.spec.name, other.aside);
    }
    // No guest may start on it half merged.
    if (all.choice == Kept::overlay) storage.rename(kept.image, kept.spec.name, kept.aside);
    // A guest may have been started just before.
    require_closed(all);
    if (all.choice == Kept::overlay)
        storage.merge_overlay(all.overlay.value().image, kept.image, [](const PassProgress&) {});
    repoint(all, recovery.hosts);
    for (const auto& other : all.others) reject(all, other, recovery.deferment);
    // A host that returns would follow it to the destination.
    if (all.choice != Kept::destination) {
        if (auto claim = StoredClaim::read(storage, all.move.route.source, all.move.id))
            claim->erase(storage);
    }
    // Last, so that the overlay cannot be merged again over what a guest has written since.
    storage.rename(kept.image, kept.aside, kept.spec.name);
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
