#include "lib/ceph/ancestry.hpp"

#include <fmt/core.h>

namespace poolshift::ceph {
namespace {

Problem missing(Code code, std::string what) {
    return {code, std::move(what),
            "That part of its data is lost, and no guest can start on it. If a guest still runs on "
            "it, copy out what it can read before it stops. Otherwise restore it from a backup."};
}

std::optional<Problem> lost_pool(const Cluster& cluster, const Dependencies& image,
                                 std::string_view whose) {
    if (image.data_pool >= 0 && !cluster.find_pool(image.data_pool)) {
        return missing(code::missing_data_pool, fmt::format("{} data pool (id {}) has been deleted",
                                                            whose, image.data_pool));
    }
    if (image.parent.pool >= 0 && !cluster.find_pool(image.parent.pool)) {
        return missing(
            code::missing_parent,
            fmt::format("{} parent's pool (id {}) has been deleted", whose, image.parent.pool));
    }
    return std::nullopt;
}

ImageRef parent_of(const Cluster& cluster, const Dependencies& image) {
    return {{cluster.name(), cluster.pool_name(image.parent.pool), image.parent.space},
            image.parent.id};
}

std::optional<Problem> lost_ancestor(const Cluster& cluster, Dependencies child) {
    for (int depth = 0; child.parent.pool >= 0; ++depth) {
        if (depth == most_ancestors) throw Error(code::ceph_error, "its parents form a loop");
        const auto parent = parent_of(cluster, child);
        const Pool pool(cluster, parent.pool);
        const auto own = read_dependencies(pool, parent.id);
        if (!own || !has_snapshot(pool, parent.id, child.parent.snapshot)) {
            return missing(code::missing_parent,
                           fmt::format("it descends from a snapshot of the image with id {} in {}, "
                                       "which is gone",
                                       parent.id, to_string(parent.pool)));
        }
        if (auto lost = lost_pool(cluster, *own, "an ancestor's")) return lost;
        child = *own;
    }
    return std::nullopt;
}

}  // namespace

void Ancestry::follow(const Pool& pool, SurveyedImage& image) {
    const auto& cluster = pool.cluster();
    // An image without a header is being created or removed.
    const auto own = read_dependencies(pool, image.id).value_or(Dependencies{});
    if (own.data_pool >= 0) image.data_pool = cluster.find_pool(own.data_pool).value_or("");
    if (own.parent.pool >= 0 && cluster.find_pool(own.parent.pool))
        image.parent = parent_of(cluster, own);
    image.broken = loss(cluster, own);
}

std::optional<Problem> Ancestry::loss(const Cluster& cluster, const Dependencies& image) {
    if (auto lost = lost_pool(cluster, image, "its")) return lost;
    if (image.parent.pool < 0) return std::nullopt;
    const std::pair key(parent_of(cluster, image), image.parent.snapshot);
    std::unique_lock lock(mutex_);
    if (const auto known = parents_.find(key); known != parents_.end()) return known->second;
    lock.unlock();
    auto lost = lost_ancestor(cluster, image);
    lock.lock();
    return parents_[key] = std::move(lost);
}

}  // namespace poolshift::ceph
