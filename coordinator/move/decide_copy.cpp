// Bringing the destination level with the source's newest snapshot, however the source changes.

#include <fmt/core.h>

#include <algorithm>

#include "coordinator/move/level1/level1.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

std::optional<Problem> source_obstacle(const Turn& turn) {
    const auto& name = turn.record.request.source;
    if (turn.view.source.naming != Naming::usual || !turn.view.source.info) {
        return Problem{"source-gone",
                       to_string(name) + " was renamed, trashed or removed during the move",
                       "Move it again by its present name."};
    }
    if (turn.view.name_taken) {
        return Problem{code::name_taken,
                       to_string(turn.record.route.destination.image) +
                           " was created by someone else during the move",
                       "Choose another --name, or rename that image."};
    }
    return image_obstacle(name, turn.source());
}

const ReplayedSnapshot* replay_of(const CopyState& copy, SnapshotId source) {
    const auto found = std::ranges::find(copy.replayed, source, &ReplayedSnapshot::source);
    return found == copy.replayed.end() ? nullptr : &*found;
}

/// A snapshot can only be added after the others, and a layout or a parent only at creation.
bool beyond_repair(const Turn& turn) {
    const auto& record = turn.record;
    if (turn.source().layout != record.copy.layout) return true;
    if (record.route.destination_parent && turn.source().parent != record.route.source_parent)
        return true;
    return std::ranges::any_of(turn.source().snapshots, [&](const Snapshot& snapshot) {
        if (snapshot.id > record.copy.base || record.names().owns_snapshot(snapshot.name))
            return false;
        const auto* replay = replay_of(record.copy, snapshot.id);
        if (replay != nullptr) return turn.destination().snapshot(replay->destination) == nullptr;
        return snapshot.id < record.copy.base || record.copy.dirty;
    });
}

/// Follows the source in removing, renaming and protecting snapshots.
std::optional<Decision> align_snapshots(Turn& turn) {
    const auto& replayed = turn.record.copy.replayed;
    const auto original_of = [&](const Snapshot& copy) -> const Snapshot* {
        const auto replay = std::ranges::find(replayed, copy.id, &ReplayedSnapshot::destination);
        return replay == replayed.end() ? nullptr : turn.source().snapshot(replay->source);
    };
    for (const auto& copy : turn.destination().snapshots) {
        if (original_of(copy) == nullptr)
            return turn.act(Action::remove_destination_snapshot, copy, StaleLock::take);
    }
    for (const auto& copy : turn.destination().snapshots) {
        Snapshot wanted = *original_of(copy);
        wanted.id = copy.id;
        if (wanted.name == copy.name && wanted.is_protected == copy.is_protected) continue;
        // Two snapshots that swapped names need a third.
        if (const auto* holder = turn.destination().snapshot_named(wanted.name);
            holder != nullptr && holder != &copy) {
            wanted = *holder;
            wanted.name = fmt::format("{}-{}", turn.record.names().staging(), holder->id);
        }
        return turn.act(Action::relabel_snapshot, wanted);
    }
    return std::nullopt;
}

void forget_vanished_snapshots(Turn& turn) {
    auto& copy = turn.record.copy;
    const auto gone = [&](SnapshotId id) {
        return id != no_snapshot && turn.source().snapshot(id) == nullptr;
    };
    if (gone(copy.target) || (gone(copy.base) && !copy.dirty)) {
        copy.dirty = true;
        copy.target = no_snapshot;
        copy.offset = 0;
    }
}

std::optional<Decision> copy_next_snapshot(Turn& turn) {
    auto& copy = turn.record.copy;
    const auto is_users = [&](const Snapshot& snapshot) {
        return !turn.record.names().owns_snapshot(snapshot.name);
    };
    if (const auto* base = turn.source().snapshot(copy.base);
        base != nullptr && is_users(*base) && replay_of(copy, base->id) == nullptr) {
        return turn.act(Action::replay_snapshot, *base);
    }
    for (const auto& snapshot : turn.source().snapshots) {
        if (snapshot.id <= copy.base || (!is_users(snapshot) && snapshot.name != copy.round))
            continue;
        if (copy.target != snapshot.id) {
            copy.dirty = copy.dirty || copy.target != no_snapshot;
            copy.target = snapshot.id;
            copy.offset = 0;
        }
        return turn.act(Action::copy, snapshot);
    }
    return std::nullopt;
}

}  // namespace

Decision decide_copy(Turn& turn) {
    // An agent of the first release hands its rename to the guest that has the image's lock. So the
    // fence of an attempt that has backed out can still arrive, however well it is blocklisted.
    if (auto step = turn.clear_fence()) return *step;
    if (const auto obstacle = source_obstacle(turn)) return turn.back_out(*obstacle);
    if (auto step = turn.clear_overlay()) return *step;
    turn.record.attempt.reset();
    if (turn.record.copy.destination_id.empty()) return turn.act(Action::create_destination);

    const auto& destination = turn.view.destination;
    if (!destination.info || destination.naming != Naming::temporary) {
        return turn.back_out(
            {"destination-gone",
             to_string(turn.record.staging()) + " was renamed or removed during the move",
             "Move again."});
    }
    if (const auto misplaced = wrong_place(turn)) return turn.back_out(*misplaced);
    if (!destination.watchers.empty()) {
        return turn.wait({"destination-in-use",
                          fmt::format("{} is open in {}", to_string(turn.record.staging()),
                                      join(destination.watchers)),
                          "Close it there."});
    }
    if (beyond_repair(turn)) {
        turn.record.copy = {};
        return turn.go(MoveState::planning);
    }
    forget_vanished_snapshots(turn);
    if (auto step = align_snapshots(turn)) return *step;
    const auto& copy = turn.record.copy;
    const bool rounds = turn.moment.permit.level == 1;
    if (!rounds) level1::forget_rounds(turn.record.copy);
    if (turn.record.state == MoveState::copying && (copy.seeded || turn.view.passes.count > 0))
        return turn.go(MoveState::catching_up);
    // Before anything is built on it: the first round's writes were not all read back.
    if (copy.seeded && copy.base != no_snapshot && !copy.dirty && !copy.compared)
        return turn.act(Action::compare);
    if (auto step = copy_next_snapshot(turn)) return *step;
    if (auto step = turn.clear_work_snapshots(rounds ? copy.base : no_snapshot)) return *step;
    return decide_catch_up(turn);
}

std::optional<Problem> wrong_place(const Turn& turn) {
    const auto& plan = turn.record.route.plan;
    const auto pool = [&](const std::string& data_pool) {
        return data_pool.empty() ? plan.destination.pool.name : data_pool;
    };
    const auto found = pool(turn.destination().data_pool);
    if (found == pool(plan.data_pool)) return std::nullopt;
    return Problem{
        "wrong-place",
        fmt::format("the copy's data is in {}, and was to be in {}", found, pool(plan.data_pool)),
        "Move again."};
}

Check check_snapshots(const Turn& turn) {
    const auto labels = [&](const ImageInfo& image) {
        auto snapshots = image.snapshots;
        std::erase_if(snapshots, [&](const Snapshot& snapshot) {
            return turn.record.names().owns_snapshot(snapshot.name);
        });
        for (auto& snapshot : snapshots) snapshot.id = no_snapshot;
        return snapshots;
    };
    const auto wanted = labels(turn.source());
    const bool same = wanted == labels(turn.destination()) &&
                      turn.source().settings == turn.destination().settings;
    return {
        "snapshots", same,
        fmt::format(
            "{} snapshots and {} image-meta keys {} in name, order, size, protection and value",
            wanted.size(), turn.source().settings.meta.size(), same ? "agree" : "do not agree")};
}

}  // namespace poolshift
