// Removing what a move no longer needs: after its proof, or when it backs out.

#include <fmt/core.h>

#include "coordinator/move/turn.hpp"
#include "poolshift/model/text.hpp"

namespace poolshift {
namespace {

/// Why the destination cannot be shown to be worthless, if it cannot.
std::optional<Decision> protect_destination(Turn& turn) {
    const auto& destination = turn.view.destination;
    if (!destination.info) return std::nullopt;
    const auto name = to_string(ImageSpec{turn.record.staging().pool, destination.info->name});
    // A removal that was cut short leaves an image with no name.
    if (destination.naming != Naming::temporary &&
        destination.info->name != turn.record.staging().name) {
        return turn.halt(
            {"destination-renamed",
             fmt::format("someone has renamed the copy to {}, and may be using it", name),
             fmt::format("Remove it yourself if it is not wanted, and end the move with `poolshift "
                         "forget {}`.",
                         turn.record.id)});
    }
    if (!turn.view.source.info && !turn.record.discard_last_copy) {
        return turn.halt(
            {"source-gone",
             fmt::format("the source was removed, so the unfinished {} is the last copy", name),
             fmt::format(
                 "Run `poolshift cancel {0}` to remove it, or `poolshift forget {0}` to keep it.",
                 turn.record.id)});
    }
    if (destination.watchers.empty()) return std::nullopt;
    return turn.wait({"destination-in-use",
                      fmt::format("{} is open in {}", name, join(destination.watchers)),
                      "Close it there."});
}

}  // namespace

Decision decide_retiring(Turn& turn) {
    auto& record = turn.record;
    const auto& source = turn.view.source;
    // First, since the overlay would then be the last copy of the cutover's writes.
    if (const auto& copy = turn.view.destination.info;
        (!copy || copy->trashed) && !record.source_retired) {
        return turn.halt(
            {"destination-gone",
             "the destination was removed or trashed before the source was retired",
             fmt::format(
                 "The source is kept as {0}, without the later writes. Restore the destination and "
                 "run `poolshift retry {1}`, or end the move with `poolshift forget {1}`.",
                 record.names().fenced(record.request.source.name), record.id)});
    }
    if (auto step = turn.clear_overlay()) return *step;
    if (turn.view.destination.info) {
        for (const auto& snapshot : turn.destination().snapshots) {
            if (!record.names().owns_snapshot(snapshot.name)) continue;
            if (!turn.view.hosts) return turn.act(Action::observe_hosts);
            return turn.act(Action::remove_destination_snapshot, snapshot,
                            turn.lock_for(record.route.destination.image));
        }
    }
    if (!source.watchers.empty()) {
        if (turn.can_repeat_proof() && !record.source_retired) return turn.go(MoveState::verifying);
        return turn.wait({"source-in-use", "the source has been opened by " + join(source.watchers),
                          "Close it there."});
    }
    if (auto step = turn.clear_work_snapshots()) return *step;
    if (!record.source_retired) return turn.act(Action::retire_source);
    if (source.info && (!source.info->trashed || source.naming != Naming::neither))
        return turn.act(Action::trash_source);
    return turn.go(MoveState::complete);
}

Decision decide_backing_out(Turn& turn) {
    auto& record = turn.record;
    if (auto step = turn.clear_fence()) return *step;
    if (auto step = turn.clear_throttle()) return *step;
    if (auto step = turn.clear_overlay()) return *step;
    if (auto step = turn.clear_work_snapshots()) return *step;
    if (auto step = protect_destination(turn)) return *step;
    if (!record.destination_removed) return turn.act(Action::remove_destination);
    return turn.go(record.error ? MoveState::failed : MoveState::cancelled);
}

}  // namespace poolshift
