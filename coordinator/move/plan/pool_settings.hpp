#pragma once

// Some settings of a pool or an image override every client's own, and so affect a move.

#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// Refuses librbd's persistent cache, which acknowledges a flush before the cluster has the data.
std::optional<Problem> cache_obstacle(const ImageSpec& name, const ImageInfo& image);
/// Throws if the pool turns the persistent cache on.
void require_uncached(ImageReader& storage, const PoolSpec& pool);

/// Returns the destination pool's `rbd_default_data_pool`, or an empty string, for a request that
/// names no data pool. Throws if the data would then stay in a pool of the source.
std::string default_data_pool(ImageReader& storage, const ImageSpec& source, const ImageInfo& image,
                              const PoolSpec& destination);

}  // namespace poolshift
