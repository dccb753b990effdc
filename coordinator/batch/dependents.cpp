#include "coordinator/batch/dependents.hpp"

#include <algorithm>

namespace poolshift {
namespace {

/// This bounds a loop of parents, which only damaged headers can make.
constexpr int most_ancestors = 1000;

/// An image's data objects are in the data pool's namespace of the same name as its own.
bool has_data_in(const PoolSpec& pool, const PoolSpec& home, const std::string& data_pool) {
    return pool.holds({home.cluster, data_pool, home.space});
}

}  // namespace

std::vector<Dependent> dependents_of(const PoolSpec& pool, const std::vector<SurveyedPool>& pools,
                                     const RetiredIndex& retired) {
    std::map<ImageRef, const SurveyedImage*> images;
    for (const auto& part : pools) {
        for (const auto& image : part.images) images[{part.pool, image.id}] = &image;
    }
    std::vector<Dependent> found;
    for (const auto& [ref, image] : images) {
        if (image->trashed || MoveNames::move_of(image->name)) continue;
        auto next = images.find(ref);
        for (int depth = 0; next != images.end() && depth < most_ancestors; ++depth) {
            const auto& [home, ancestor] = *next;
            if (pool.holds(home.pool) || has_data_in(pool, home.pool, ancestor->data_pool)) {
                const auto old = depth == 0 ? std::nullopt : retired.find(home);
                found.push_back({{ref.pool, image->name}, old ? old->name.name : ancestor->name});
                break;
            }
            next = ancestor->parent ? images.find(*ancestor->parent) : images.end();
        }
    }
    std::ranges::sort(found, {}, &Dependent::image);
    return found;
}

MoveRequest cluster_request(const BatchRequest& batch, const ImageSpec& source,
                            const std::string& data_pool) {
    const auto& whole = batch.cluster.value();
    const auto mapped = [&](const std::string& pool) {
        return whole.pools.contains(pool) ? whole.pools.at(pool) : pool;
    };
    auto request = batch.move;
    request.source = source;
    request.to = {whole.to, mapped(source.pool.name), source.pool.space};
    request.data_pool = mapped(data_pool);
    request.vacating = true;
    return request;
}

MoveRequest dependent_request(const BatchRequest& batch, const ImageSpec& source,
                              const std::string& data_pool) {
    const auto& drained = batch.drain.value();
    auto request = batch.move;
    auto& to = request.to.value();
    request.source = source;
    request.vacating = true;
    if (drained.holds(source.pool)) {
        if (source.pool != drained) to.space = source.pool.space;
        return request;
    }
    if (!has_data_in(drained, source.pool, data_pool)) {
        request.data_pool = pool_with_data(source.pool, data_pool).name;
    } else if (to.cluster != source.pool.cluster) {
        request.data_pool = source.pool.name;
    } else if (request.data_pool.empty()) {
        request.data_pool = to.name;
    }
    to = source.pool;
    request.credentials.reset();
    request.monitors.clear();
    return request;
}

}  // namespace poolshift
