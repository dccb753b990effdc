#pragma once

#include <mutex>

#include "lib/ceph/metadata.hpp"

namespace poolshift::ceph {

/// Follows images' parents and data pools, and looks at each parent once. For any number of
/// threads.
class Ancestry {
public:
    /// Notes its data pool, its parent, and what it relies on that is gone. Throws if some of it
    /// cannot be asked.
    void follow(const Pool& pool, SurveyedImage& image);

private:
    std::optional<Problem> loss(const Cluster& cluster, const Reliances& image);

    std::mutex mutex_;
    std::map<std::pair<ImageRef, SnapshotId>, std::optional<Problem>> parents_;
};

}  // namespace poolshift::ceph
