#pragma once

#include "lib/ceph/data/data_objects.hpp"
#include "lib/ceph/data/objects.hpp"

namespace poolshift::ceph {

/// An image as a guest would read it, an object at a time. Its own objects are not read through
/// librbd, which could not say at which version it read, nor whether the bytes came from a parent,
/// and which would hold us to the tenant's `rbd_qos` limits.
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

    // These ask the OSD only about an object that `seen` says exists. It becomes the version that
    // was read.
    librados::bufferlist content(std::uint64_t object, std::uint64_t length,
                                 ObjectVersion& seen) const;
    /// Nothing if they can only be had from `content`.
    std::optional<BlockSums> sums(std::uint64_t object, std::uint64_t length, ObjectVersion& seen,
                                  Reuse reuse) const;
    /// Takes them from `content` where the OSD cannot give them, after a call of `before_reading`.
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
