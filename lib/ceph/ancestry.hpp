#pragma once

#include <mutex>

#include "rados.hpp"

namespace poolshift::ceph {

/// Follows images' parents and data pools, and looks at each parent once. For any number of
/// threads.
class Ancestry {
public:
    /// What the image relies on and is gone, if anything. Throws if some of it cannot be asked.
    std::optional<Problem> loss(const Pool& pool, const std::string& id);

private:
    std::mutex mutex_;
    std::map<std::pair<ImageRef, SnapshotId>, std::optional<Problem>> parents_;
};

}  // namespace poolshift::ceph
