#include "coordinator/move/plan/undo.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

std::optional<std::string> why_changed(const Retired& undone, const ImageInfo& old,
                                       ImageReader& storage) {
    if (!old.trashed) return "its source has been restored from the trash, as " + old.name;
    if (old.name != undone.name_in_trash())
        return "its source was restored, and trashed again as " + old.name;
    if (const auto watchers = storage.watchers(undone.image); !watchers.empty())
        return "its source is open in " + join(watchers);
    if (!undone.digest)
        return "nothing shows that its source is untouched, as after a move of version 0.1";
    if (undone.digest !=
        undone.digest_with(old, storage.version_digest(undone.image, ignore_progress)))
        return "its source has been changed since it was retired";
    return std::nullopt;
}

std::optional<std::string> why_unfit(const Retired& undone, const ImageInfo& old,
                                     const ImageInfo& present, ImageReader& storage) {
    if (old.layout != present.layout) return "the volume's features have changed since";
    // Until the undo ends, the image also has its fallback snapshot and those it will drop.
    auto most_snapshots = present.snapshots.size() + 1 + old.snapshots.size();
    for (const auto& [kept, copy] : undone.snapshots) {
        const auto* snapshot = old.snapshot(kept);
        const auto* now = present.snapshot(copy);
        if (snapshot != nullptr && now != nullptr) --most_snapshots;
        const bool loses_protection =
            snapshot != nullptr && snapshot->is_protected && (now == nullptr || !now->is_protected);
        if (loses_protection && !storage.children(undone.image).empty())
            return fmt::format("its source has clones, and the snapshot {} has been unprotected",
                               snapshot->name);
    }
    if (most_snapshots > present.settings.snapshot_limit.value_or(UINT64_MAX))
        return "the volume's snapshot limit leaves no room for the undo's own snapshot";
    return std::nullopt;
}

}  // namespace

MoveRequest undo_request(MoveRequest how, const BatchEntry& done, const RetiredIndex& retired) {
    if (how.to || !how.type.empty() || !how.name.empty() || !how.source.name.empty())
        throw Error(code::bad_request, "an undo cannot have a `source`, `to`, `type` or `name`");
    // If a later source was purged, the record has been updated to where the volume is now.
    const auto undone = retired.of_move(done.move);
    how.source = undone ? undone->location.image : done.destination;
    how.to = done.source.pool;
    how.name = done.source.name;
    how.undo = done.move;
    return how;
}

void require_undoable(const MoveRecord& done, const MoveRequest& undo) {
    if (done.work() == Work::follow || done.work() == Work::prove) {
        throw Error(
            code::cannot_undo, fmt::format("move {} has copied nothing", done.id),
            fmt::format(
                "Undo its batch, with `poolshift undo {}`. A clone then follows its parent back.",
                done.batch));
    }
    require_undoable(done.id, done.request, undo);
}

void require_undoable(const std::string& id, const MoveRequest& done, const MoveRequest& undo) {
    if (done.reconnects()) {
        throw Error(code::cannot_undo, id + " is a reconnect, which has moved nothing",
                    "Run `poolshift reconnect` with the earlier monitors or user.");
    }
    if (!done.hand_over || undo.hand_over || undo.behind_openstack || undo.behind_any()) return;
    throw Error(code::cannot_undo,
                fmt::format("{} was made through {}, whose records an undo would not change", id,
                            done.hand_over->owner),
                "Go back the same way: retype a volume to its old type, or run `poolshift move "
                "--server` for ephemeral disks.");
}

Problem cannot_undo(const MoveRequest& request, std::string_view why,
                    const std::string& data_pool) {
    const auto pool = request.to.value_or(PoolSpec{});
    auto command = fmt::format("poolshift move {} --to {}", shell_word(to_string(request.source)),
                               shell_word(to_string(pool)));
    if (request.name != request.source.name) command += " --name " + shell_word(request.name);
    if (!data_pool.empty()) command += " --data-pool " + shell_word(data_pool);
    const bool in_place = request.source == ImageSpec{pool, request.name};
    return {code::cannot_undo,
            fmt::format("move {} cannot be undone: {}", request.undo.value_or(""), why),
            in_place && data_pool.empty()
                ? fmt::format("If it changed the data pool, run `{} --data-pool POOL` with the old "
                              "one. A clone gets another parent only by `drain --dependents` of "
                              "its parent's pool.",
                              command)
                : fmt::format("An ordinary move copies all of it back: run `{}`.", command)};
}

Retired undone_by(const MoveRequest& request, const RetiredIndex& retired) {
    const auto& id = request.undo.value();
    for (const auto& one : retired.named(request.source)) {
        if (one.undid != id) continue;
        throw Error(code::same_place,
                    fmt::format("move {} has been undone, by move {}", id, one.move));
    }
    const auto undone = retired.of_move(id);
    if (const auto later = undone ? retired.find(undone->successor) : retired.find(request.source);
        later && later->move > id) {
        throw Error(code::cannot_undo,
                    fmt::format("move {} cannot be undone: the volume has since been {}", id,
                                retired.whereabouts(*later)),
                    fmt::format("The last move can be undone, with `poolshift undo {}`.",
                                retired.latest(*later).move));
    }
    if (!undone) throw Error(cannot_undo(request, "its source has been purged"));
    return *undone;
}

ImageInfo reusable(const Retired& undone, const MoveRequest& request, const ImageRef& volume,
                   const ImageInfo& present, ImageReader& storage) {
    if (volume != undone.successor) {
        throw Error(cannot_undo(request,
                                to_string(request.source) + " is no longer the copy that it made"));
    }
    const auto old = storage.inspect(undone.image);
    if (!old) throw Error(cannot_undo(request, "its source has been removed from the trash"));
    auto why = why_changed(undone, *old, storage);
    if (!why) why = why_unfit(undone, *old, present, storage);
    if (!why) return *old;
    const auto& pool = undone.image.pool;
    const bool names_pool = request.source == undone.name ? old->data_pool != present.data_pool
                                                          : !old->data_pool.empty();
    throw Error(
        cannot_undo(request, *why, names_pool ? pool_with_data(pool, old->data_pool).name : ""));
}

}  // namespace poolshift
