#pragma once

#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

/// Holds the snapshots that a clone reads through, its parent's first.
class Lineage {
public:
    /// Throws if an ancestor is gone, or is in an RBD migration and so has its data elsewhere.
    explicit Lineage(const Image& image);

    const std::vector<Image>& ancestors() const { return ancestors_; }
    /// Call this after reading them. A flatten frees an ancestor for removal, and a snapshot that
    /// is removed under a reader gives zeros and no error.
    void require_still_there() const;

private:
    std::vector<Image> ancestors_;
};

}  // namespace poolshift::ceph
