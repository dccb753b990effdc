// This decider brings the destination up to the source's newest snapshot, through any change.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/decide/decider.hpp"
#include "coordinator/move/plan/undo.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

std::optional<Problem> source_obstacle(const Decider& decider) {
    const auto& name = decider.record.request.source;
    if (decider.view.source.naming != Naming::permanent || !decider.view.source.info) {
        return Problem{code::source_gone,
                       to_string(name) + " was renamed, trashed or removed during the move",
                       "Move it again by its present name."};
    }
    if (decider.view.name_taken) {
        return Problem{code::name_taken,
                       to_string(decider.record.route.destination.image) +
                           " was created by someone else during the move",
                       "Choose another --name, or rename that image."};
    }
    return image_obstacle(name, decider.source());
}

const ReplayedSnapshot* replay_of(const CopyState& copy, SnapshotId source) {
    const auto found = std::ranges::find(copy.replayed, source, &ReplayedSnapshot::source);
    return found == copy.replayed.end() ? nullptr : &*found;
}

/// Returns whether the copy must start again. A snapshot can be added only after the others, and a
/// layout or a parent can be set only when an image is created.
bool beyond_repair(const Decider& decider) {
    const auto& record = decider.record;
    if (decider.source().layout != record.copy.layout) return true;
    if (record.route.destination_parent && decider.source().parent != record.route.source_parent)
        return true;
    return std::ranges::any_of(decider.source().snapshots, [&](const Snapshot& snapshot) {
        if (snapshot.id > record.copy.base || record.names().owns_snapshot(snapshot.name))
            return false;
        const auto* replay = replay_of(record.copy, snapshot.id);
        if (replay != nullptr)
            return decider.destination().snapshot(replay->destination) == nullptr;
        return snapshot.id < record.copy.base || record.copy.dirty;
    });
}

/// In a cutover in place the copy has the volume's name for a moment, so a backup can snapshot it.
std::optional<Problem> foreign_snapshot(const Decider& decider, const Snapshot& copy) {
    const auto& record = decider.record;
    // A replay that was cut short is not in the journal, but has its original's name.
    if (!record.in_place() || record.cutovers.attempts == 0 ||
        std::ranges::count(record.copy.replayed, copy.id, &ReplayedSnapshot::destination) > 0 ||
        decider.source().snapshot_named(copy.name) != nullptr)
        return std::nullopt;
    const auto name = fmt::format("{}@{}", to_string(record.staging()), copy.name);
    return Problem{
        code::snapshots_differ,
        fmt::format("someone's snapshot of the volume has landed on its copy, as {}", name),
        fmt::format("Export it if you need it, and remove it with `rbd snap rm`. Then run "
                    "`poolshift retry {}`.",
                    record.id)};
}

/// Follows the source in removing, renaming and protecting snapshots.
std::optional<Decision> align_snapshots(Decider& decider) {
    const auto& replayed = decider.record.copy.replayed;
    const auto names = decider.record.names();
    const auto* fallback = decider.record.route.reused
                               ? decider.destination().snapshot_named(names.fallback_snapshot())
                               : nullptr;
    const auto is_kept = [&](const Snapshot& copy) {
        return fallback != nullptr && names.owns_snapshot(copy.name);
    };
    const auto original_of = [&](const Snapshot& copy) -> const Snapshot* {
        const auto replay = std::ranges::find(replayed, copy.id, &ReplayedSnapshot::destination);
        return replay == replayed.end() ? nullptr : decider.source().snapshot(replay->source);
    };
    for (const auto& copy : decider.destination().snapshots) {
        if (original_of(copy) != nullptr || is_kept(copy)) continue;
        if (fallback == nullptr || copy.id > fallback->id) {
            if (const auto foreign = foreign_snapshot(decider, copy)) return decider.halt(*foreign);
            return decider.act(Action::remove_destination_snapshot, copy, StaleLock::take);
        }
        // This snapshot is the retired source's own. An undo that backs out must give it back.
        auto aside = copy;
        aside.name = names.set_aside(copy.name);
        return decider.act(Action::relabel_snapshot, aside);
    }
    for (const auto& copy : decider.destination().snapshots) {
        if (original_of(copy) == nullptr) continue;
        Snapshot wanted = *original_of(copy);
        wanted.id = copy.id;
        if (wanted.name == copy.name && wanted.is_protected == copy.is_protected) continue;
        // If two snapshots have swapped names, one needs a temporary name.
        if (const auto* holder = decider.destination().snapshot_named(wanted.name);
            holder != nullptr && holder != &copy) {
            wanted = *holder;
            wanted.name = fmt::format("{}-{}", decider.record.names().staging(), holder->id);
        }
        return decider.act(Action::relabel_snapshot, wanted);
    }
    return std::nullopt;
}

void forget_vanished_snapshots(Decider& decider) {
    auto& copy = decider.record.copy;
    const auto gone = [&](SnapshotId id) {
        return id != no_snapshot && decider.source().snapshot(id) == nullptr;
    };
    if (gone(copy.target) || (gone(copy.base) && !copy.dirty)) {
        copy.dirty = true;
        copy.target = no_snapshot;
    }
}

std::optional<Decision> copy_next_snapshot(Decider& decider) {
    auto& copy = decider.record.copy;
    const auto is_users = [&](const Snapshot& snapshot) {
        return !decider.record.names().owns_snapshot(snapshot.name);
    };
    if (const auto* base = decider.source().snapshot(copy.base);
        base != nullptr && is_users(*base) && replay_of(copy, base->id) == nullptr) {
        return decider.act(Action::replay_snapshot, *base);
    }
    for (const auto& snapshot : decider.source().snapshots) {
        if (snapshot.id <= copy.base || !is_users(snapshot)) continue;
        copy.target = snapshot.id;
        copy.dirty = true;
        return decider.act(Action::copy, snapshot);
    }
    return std::nullopt;
}

}  // namespace

Decision decide_copy(Decider& decider) {
    if (const auto obstacle = source_obstacle(decider)) return decider.back_out(*obstacle);
    if (auto step = decider.clear_overlay()) return *step;
    decider.record.attempt.reset();
    if (decider.record.reopens()) return decide_catch_up(decider);
    const bool undoes = decider.record.route.reused.has_value();
    if (decider.record.copy.destination_id.empty())
        return decider.act(undoes ? Action::reclaim_source : Action::create_destination);

    const auto& destination = decider.view.destination;
    if (!destination.info || destination.naming != Naming::temporary) {
        return decider.back_out(
            {code::destination_gone,
             to_string(decider.record.staging()) + " was renamed or removed during the move",
             "Move again."});
    }
    if (const auto misplaced = wrong_place(decider)) return decider.back_out(*misplaced);
    if (!destination.watchers.empty()) {
        return decider.wait({code::destination_in_use,
                             fmt::format("{} is open in {}", to_string(decider.record.staging()),
                                         join(destination.watchers))});
    }
    if (beyond_repair(decider)) {
        if (undoes)
            return decider.back_out(
                cannot_undo(decider.record.request,
                            "the volume's features, or its source's snapshots, changed"));
        decider.record.copy = {};
        return decider.go(MoveState::planning);
    }
    forget_vanished_snapshots(decider);
    if (auto step = align_snapshots(decider)) return *step;
    if (decider.record.state == MoveState::copying && decider.view.passes.count > 0)
        return decider.go(MoveState::catching_up);
    if (auto step = copy_next_snapshot(decider)) return *step;
    if (auto step = decider.clear_work_snapshots()) return *step;
    return decide_catch_up(decider);
}

std::optional<Problem> wrong_place(const Decider& decider) {
    const auto& plan = decider.record.route.plan;
    const auto found = pool_with_data(plan.destination.pool, decider.destination().data_pool);
    const auto wanted = pool_with_data(plan.destination.pool, plan.data_pool);
    if (found == wanted) return std::nullopt;
    return Problem{code::wrong_place, fmt::format("the copy's data is in {}, and was to be in {}",
                                                  found.name, wanted.name)};
}

Check check_snapshots(const Decider& decider) {
    const auto labels = [&](const ImageInfo& image) {
        auto snapshots = image.snapshots;
        std::erase_if(snapshots, [&](const Snapshot& snapshot) {
            return decider.record.names().owns_snapshot(snapshot.name);
        });
        for (auto& snapshot : snapshots) snapshot.id = no_snapshot;
        return snapshots;
    };
    const auto wanted = labels(decider.source());
    const bool same = wanted == labels(decider.destination()) &&
                      decider.source().settings == decider.destination().settings;
    return {
        "snapshots", same,
        fmt::format(
            "{} snapshots and {} image-meta keys {} in name, order, size, protection and value",
            wanted.size(), decider.source().settings.meta.size(), same ? "agree" : "do not agree")};
}

}  // namespace poolshift
