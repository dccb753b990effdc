// These actions give clones another parent. Any of them may be repeated after a crash.

#include <algorithm>

#include "coordinator/move/act/mover.hpp"
#include "coordinator/move/plan/descendants.hpp"
#include "coordinator/move/plan/parents.hpp"

namespace poolshift {

/// The hosts are asked before the watchers, so a guest that they do not show has opened its image
/// after the view's header was read.
void Mover::observe_readers(MoveView& view) {
    require_pool_names();
    const auto& clone = record_.route.source;
    view.descendants = storage().descendants(clone);
    view.hosts = services_.hosts.inventory(readers_of(record_.request.source, view.descendants));
    if (!view.descendants.empty()) view.descendants = storage().descendants(clone);
    view.source.watchers = storage().watchers(clone);
    if (view.source.info.value().parent != record_.route.destination_parent ||
        view.source.watchers.empty())
        return;
    const auto answering = storage().live_watchers(clone);
    std::ranges::copy_if(view.source.watchers, std::back_inserter(view.silent_watchers),
                         [&](const auto& one) { return std::ranges::count(answering, one) == 0; });
}

void Mover::change_parent(const MoveView& view) {
    const auto& route = record_.route;
    const auto& parent = route.destination_parent.value();
    try {
        require_access_to_follow(record_.request.source, view.descendants, view.hosts.value(),
                                 pools_read_through(parent.image, storage()), storage(),
                                 services_.hosts);
    } catch (const Error& error) {
        if (error.code() != code::no_access) throw;
        // Waiting would not do: capabilities that are added now do not reach an open connection.
        return give_up_following();
    }
    if (!storage().change_parent(route.source, route.source_parent.value(), parent))
        give_up_following();
}

void Mover::give_up_following() {
    storage().disown(record_.route.destination_parent.value(), record_.route.source);
    record_.route.plan.work.reset();
    record_.attempt.reset();
    record_.checks.clear();
    record_.enter(MoveState::planning, services_.clock.now());
}

void Mover::release_parent() {
    require_pool_names();
    for (const auto& parent : {record_.route.destination_parent, record_.route.source_parent})
        storage().disown(parent.value(), record_.route.source);
    record_.cleanup.source_retired = true;
}

void Mover::prove_copy() {
    const auto& original = record_.route.source_parent.value();
    const auto& copy = record_.route.destination_parent.value();
    const bool by_bytes = record_.request.verify == Verification::full;
    require_identical(storage(),
                      {original.image, original.snapshot, copy.image, copy.snapshot, by_bytes},
                      to_string(record_.request.source), checkpoints());
    storage().note_twin(original, copy);
    record_.copy.compared = true;
}

}  // namespace poolshift
