// These deciders remove what a move no longer needs, after its proof or when it backs out.

#include <fmt/core.h>

#include "coordinator/move/decide/decider.hpp"
#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

/// Halts or waits if someone may be using the destination, which must then not be removed.
std::optional<Decision> protect_destination(Decider& decider) {
    const auto& destination = decider.view.destination;
    if (!destination.info || (destination.info->trashed && !decider.view.source.info))
        return std::nullopt;
    const auto name = to_string(ImageSpec{decider.record.staging().pool, destination.info->name});
    // A removal that was cut short leaves an image with no name.
    if (destination.naming != Naming::temporary &&
        destination.info->name != decider.record.staging().name) {
        return decider.halt(
            {code::destination_renamed,
             fmt::format("someone has renamed the copy to {}, and may be using it", name),
             fmt::format("Remove it yourself if it is not wanted, and end the move with `poolshift "
                         "forget {}`.",
                         decider.record.id)});
    }
    if (destination.watchers.empty()) return std::nullopt;
    return decider.wait({code::destination_in_use,
                         fmt::format("{} is open in {}", name, join(destination.watchers))});
}

/// With the source gone, the copy and the overlay are all that is left of the volume.
Decision protect_remains(Decider& decider) {
    const auto& record = decider.record;
    if (auto step = protect_destination(decider)) return *step;
    if (const auto watchers = decider.view.overlay_watchers.value_or(std::vector<std::string>());
        !watchers.empty())
        return decider.wait({code::overlay_in_use, "the overlay is open in " + join(watchers)});
    if (record.asked.discard_last_copy) return decider.act(Action::trash_remains);
    return decider.halt(
        {code::source_gone,
         fmt::format("the source was removed, so the unfinished {} is the last copy",
                     to_string(record.staging())),
         fmt::format("Run `poolshift cancel {0}` to put it into the trash, or `poolshift forget "
                     "{0}` to keep it.",
                     record.id)});
}

}  // namespace

Decision decide_retiring(Decider& decider) {
    auto& record = decider.record;
    const auto& source = decider.view.source;
    // This comes first, since only the overlay would then hold the cutover's writes.
    if (const auto& copy = decider.view.destination.info;
        (!copy || copy->trashed) && !record.cleanup.source_retired) {
        const bool has_overlay = record.cutovers.overlay_exists && record.attempt &&
                                 !record.attempt->request.overlay.id.empty();
        return decider.halt(
            {code::destination_gone,
             "the destination was removed or trashed before the source was retired",
             fmt::format(
                 "The source is kept as {0}, without the later writes. Restore the destination and "
                 "run `poolshift retry {1}`, or go back to the source with `poolshift recover {1} "
                 "--keep {2}`.",
                 record.attempt && record.attempt->request.terms.tombstone
                     ? record.names().fenced()
                     : record.names().retired(record.request.source.name),
                 record.id, has_overlay ? "overlay" : "source")});
    }
    if (auto step = decider.clear_overlay()) return *step;
    if (decider.view.destination.info) {
        for (const auto& snapshot : decider.destination().snapshots) {
            if (!record.names().owns_snapshot(snapshot.name)) continue;
            if (!decider.view.hosts) return decider.act(Action::observe_hosts);
            return decider.act(Action::remove_destination_snapshot, snapshot,
                               decider.lock_for(record.route.destination.image));
        }
    }
    if (!source.watchers.empty()) {
        if (!record.cleanup.source_retired) return decider.go(MoveState::verifying);
        return decider.wait(
            {code::source_in_use, "the source has been opened by " + join(source.watchers)});
    }
    if (auto step = decider.clear_work_snapshots()) return *step;
    if (!record.cleanup.source_retired) return decider.act(Action::retire_source);
    if (source.info &&
        (!source.info->trashed || source.info->half_trashed || source.naming != Naming::neither))
        return decider.act(Action::trash_source);
    // A guest on an absent host may have opened the source, and lost Ceph before its first write.
    if (source.info && !source.info->has_hidden_snapshots && record.unasked &&
        !record.extra.barred && record.cutover().terms.tombstone)
        return decider.act(Action::lock_source);
    return decider.go(MoveState::complete);
}

Decision decide_backing_out(Decider& decider) {
    auto& record = decider.record;
    if (!decider.view.source.info && decider.view.destination.info &&
        !decider.destination().trashed)
        return protect_remains(decider);
    if (auto step = decider.clear_fence()) return *step;
    if (auto step = decider.clear_overlay()) return *step;
    if (auto step = decider.clear_work_snapshots()) return *step;
    if (auto step = protect_destination(decider)) return *step;
    if (!record.cleanup.destination_removed)
        return decider.act(record.route.reused ? Action::return_source
                                               : Action::remove_destination);
    return decider.go(record.error ? MoveState::failed : MoveState::cancelled);
}

}  // namespace poolshift
