#pragma once

// The settings of a pool or an image that override every client's own, and that bear on a move.

#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

/// librbd's persistent cache acknowledges a flush before the cluster has the data.
std::optional<Problem> cache_obstacle(const ImageSpec& name, const ImageInfo& image);
/// Throws if the pool turns that cache on.
void require_uncached(ImageReader& storage, const PoolSpec& pool);

/// The data pool of a copy for which none was asked: that of its pool's `rbd_default_data_pool`, or
/// nothing. Throws if the data would then stay where it is.
std::string default_data_pool(ImageReader& storage, const ImageSpec& source, const ImageInfo& image,
                              const PoolSpec& destination);

}  // namespace poolshift
