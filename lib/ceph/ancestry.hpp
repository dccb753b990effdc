#pragma once

#include <mutex>

#include "lib/ceph/metadata.hpp"

namespace poolshift::ceph {

/// This limit ends a loop of parents, which only damaged headers can make.
inline constexpr int most_ancestors = 1000;

/// Follows images' parents and data pools, and looks at each parent once. It is thread-safe.
class Ancestry {
public:
    /// Fills in the image's data pool, its parent, and any pool or ancestor that it has lost.
    /// Throws if one of them cannot be read.
    void follow(const Pool& pool, SurveyedImage& image);

private:
    std::optional<Problem> loss(const Cluster& cluster, const Dependencies& image);

    std::mutex mutex_;
    std::map<std::pair<ImageRef, SnapshotId>, std::optional<Problem>> parents_;
};

}  // namespace poolshift::ceph
