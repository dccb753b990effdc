#include "coordinator/move/plan/parents.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace poolshift {
namespace {

/// Returns the parent's snapshot, or its copy if the parent has been moved: only an image that has
/// a name can be cloned.
std::optional<Parent> present_copy(Parent parent, const RetiredIndex& retired) {
    for (const auto& old : retired.since(parent.image)) {
        const auto copy =
            std::ranges::find(old.snapshots, parent.snapshot, &ReplayedSnapshot::source);
        if (copy == old.snapshots.end()) return std::nullopt;
        parent = {old.successor, copy->destination};
    }
    return parent;
}

/// Also looks for a copy that its manager has made in `cluster`, and that a job has proved.
std::optional<Parent> copy_in(const std::string& cluster, const Parent& parent,
                              const Ancestors& ancestors) {
    auto here = present_copy(parent, ancestors.retired);
    if (!here || here->image.pool.cluster == cluster) return here;
    const auto twin = ancestors.storage.twin_of(*here, cluster);
    return twin ? present_copy(*twin, ancestors.retired) : here;
}

}  // namespace

void choose_parent(Route& route, const MoveRequest& request, const ImageInfo& image,
                   const Ancestors& ancestors) {
    auto& notes = route.plan.notes;
    if (image.partly_flattened)
        notes.emplace_back("Its older snapshots read from a parent; their copies are flattened.");
    if (!image.parent || request.flatten) return;
    const auto& cluster = route.plan.destination.pool.cluster;
    const auto parent = copy_in(cluster, *image.parent, ancestors);
    const auto& goes = ancestors.parent_goes;
    const bool in_reach = parent && (goes ? goes->pool : parent->image.pool).cluster == cluster;
    const auto info = in_reach ? ancestors.storage.inspect(parent->image) : std::nullopt;
    if (const auto* snapshot =
            info && !info->trashed ? info->snapshot(parent->snapshot) : nullptr) {
        if (snapshot->name != request.keep_parent.value_or(snapshot->name)) return;
        route.source_parent = image.parent;
        route.destination_parent = parent;
        notes.push_back(fmt::format(
            "It stays a clone, of {}@{}.",
            to_string(goes.value_or(ImageSpec{parent->image.pool, info->name})), snapshot->name));
        return;
    }
    if (request.vacates() || request.keep_parent) return;
    throw Error(
        code::parent_unavailable,
        to_string(request.source) +
            " is a clone, and its parent's snapshot is removed, in the trash, or not in the "
            "destination's cluster");
}

std::vector<PoolSpec> pools_read_through(ImageRef parent, ImageReader& storage) {
    std::set<PoolSpec> pools;
    // Only damaged headers make a loop.
    for (std::set<ImageRef> seen; seen.insert(parent).second;) {
        pools.insert(parent.pool);
        const auto info = storage.inspect(parent).value_or(ImageInfo{});
        if (!info.data_pool.empty())
            pools.insert({parent.pool.cluster, info.data_pool, parent.pool.space});
        if (info.parent) parent = info.parent->image;
    }
    return {pools.begin(), pools.end()};
}

}  // namespace poolshift
