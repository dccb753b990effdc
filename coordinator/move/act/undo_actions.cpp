// These actions take a retired source out of the trash for an undo, and put it back. Either may be
// repeated after a crash.

#include <algorithm>

#include "coordinator/move/act/mover.hpp"
#include "coordinator/move/plan/undo.hpp"

namespace poolshift {

bool Mover::has_reclaimed(const ImageInfo& reused) {
    return reused.name == record_.staging().name ||
           storage().find(record_.staging()) == record_.route.reused;
}

void Mover::reclaim_source(const ImageInfo& source) {
    const auto& request = record_.request;
    const auto& image = record_.route.reused.value();
    const auto undone = undone_by(request, services_.journal.retired.index());
    auto old = storage().inspect(image);
    if (!old || !has_reclaimed(*old))
        old = reusable(undone, request, record_.route.source, source, storage());
    if (old->trashed) storage().restore(image, record_.staging().name);
    // The earlier move's claim says that the data has left this image.
    if (auto claim = StoredClaim::read(storage(), image)) claim->erase(storage());
    // The old limits could slow the copy or forbid a snapshot. The source's settings are set later.
    storage().configure(image, {});
    const auto fallback = record_.names().fallback_snapshot();
    if (old->snapshot_named(fallback) == nullptr) storage().create_snapshot(image, fallback);

    CopyState copy{.destination_id = image.id,
                   .layout = old->layout,
                   .dirty = true,
                   .replayed = reversed(undone.snapshots)};
    for (const auto& [from, to] : copy.replayed) {
        copy.base = std::max(copy.base, from);
        const auto* snapshot = source.snapshot(from);
        if (snapshot != nullptr && old->snapshot(to) != nullptr)
            compare_snapshot(*snapshot, {image, to});
    }
    record_.copy = std::move(copy);
}

/// Each step can be repeated for as long as the fallback snapshot exists.
void Mover::roll_back(const ImageInfo& reused) {
    const auto& image = record_.route.reused.value();
    const auto names = record_.names();
    const auto* fallback = reused.snapshot_named(names.fallback_snapshot());
    if (fallback != nullptr) {
        for (const auto& snapshot : reused.snapshots) {
            if (snapshot.id > fallback->id)
                storage().remove_snapshot(image, snapshot.id, StaleLock::take);
        }
        const auto aside = names.set_aside("");
        for (auto snapshot : reused.snapshots) {
            if (!snapshot.name.starts_with(aside)) continue;
            snapshot.name.erase(0, aside.size());
            // Another of the image's own snapshots may have taken that name, like its copy.
            const auto* holder = reused.snapshot_named(snapshot.name);
            if (holder == nullptr || holder->id > fallback->id)
                storage().relabel_snapshot(image, snapshot);
        }
        storage().roll_back(image, fallback->name);
        storage().remove_snapshot(image, fallback->id, StaleLock::take);
    }
    // The settings come last, since Ceph refuses a snapshot limit below the number of snapshots.
    if (const auto& settings = record_.route.reused_settings) storage().configure(image, *settings);
}

void Mover::return_source() {
    lift_tombstone();
    const auto& image = record_.route.reused.value();
    const auto name = record_.staging().name;
    if (auto old = storage().inspect(image); old && has_reclaimed(*old)) {
        if (old->name != name) storage().restore(image, name);
        // With the volume gone, what the undo has copied of it may be all that is left.
        if (!old->trashed && storage().inspect(record_.route.source)) roll_back(*old);
        old = storage().inspect(image).value();
        auto expires = services_.clock.now() + own().deferment;
        if (auto undone = services_.journal.retired.index().find(image)) {
            undone->overwritten_by = record_.id;
            undone->digest =
                undone->digest_with(*old, storage().version_digest(image, ignore_progress));
            if (!record_.copy.destination_id.empty())
                undone->snapshots = reversed(record_.copy.replayed);
            std::erase_if(undone->snapshots, [&](const ReplayedSnapshot& one) {
                return old->snapshot(one.source) == nullptr;
            });
            services_.journal.retired.put(*undone);
            expires = undone->expires;
        }
        // The time is rounded down, so that the trash's deferment ends before the journal's.
        storage().trash(image, name,
                        trash_deferment(std::max(
                            Millis(0), expires - services_.clock.now() - std::chrono::seconds(1))));
    }
    record_.cleanup.destination_removed = true;
}

}  // namespace poolshift
