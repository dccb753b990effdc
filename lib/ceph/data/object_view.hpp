#pragma once

#include "lib/ceph/data/data_objects.hpp"
#include "lib/ceph/data/objects.hpp"

namespace poolshift::ceph {

/// Shows an image as a guest would read it, an object at a time. The image's own objects are not
/// read through librbd. librbd could not say at which version it read, nor whether the bytes came
/// from a parent, and it would apply the tenant's `rbd_qos` limits.
class ObjectView {
public:
    explicit ObjectView(const Image& image);

    const DataObjects& objects() const { return objects_; }
    const IndexSet& listed() const { return listed_; }
    std::uint64_t inherited_bytes(std::uint64_t object) const {
        return parent_ ? geometry_.bytes_before(object, overlap_) : 0;
    }

    /// An object that the object map lacks does not exist for a guest either.
    std::vector<ObjectVersion> versions(const std::vector<std::uint64_t>& batch) const;

    // The next three functions ask the OSD only if `seen` says that the object exists. They set
    // `seen` to the version that they read.
    librados::bufferlist content(std::uint64_t object, std::uint64_t length,
                                 ObjectVersion& seen) const;
    /// Returns nothing if the checksums can only be computed from `content`.
    std::optional<BlockSums> sums(std::uint64_t object, std::uint64_t length, ObjectVersion& seen,
                                  Reuse reuse) const;
    /// If the OSD cannot give the checksums, calls `before_reading` and takes them from `content`.
    BlockSums any_sums(
        std::uint64_t object, std::uint64_t length, ObjectVersion& seen,
        const std::function<void()>& before_reading = [] {}) const;

private:
    Geometry geometry_;
    DataObjects objects_;
    IndexSet listed_;
    std::uint64_t overlap_;
    std::optional<Pool> parent_pool_;
    std::optional<Image> parent_;
};

}  // namespace poolshift::ceph
