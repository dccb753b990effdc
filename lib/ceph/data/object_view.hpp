#pragma once

#include <mutex>

#include "lib/ceph/data/data_objects.hpp"
#include "lib/ceph/data/objects.hpp"
#include "lib/ceph/lineage.hpp"
#include "lib/ceph/open_image.hpp"

namespace poolshift::ceph {

/// Shows an image as a guest would read it. The image's own objects are not read through librbd.
/// librbd could not say at which version it read, nor whether the bytes came from a parent, and it
/// would apply the tenant's cache and `rbd_qos` limits. This class is thread-safe.
class ObjectView {
public:
    explicit ObjectView(const Image& image) : image_(image), geometry_(image), objects_(image) {}

    const Image& image() const { return image_; }
    const DataObjects& objects() const { return objects_; }
    std::uint64_t inherited_bytes(std::uint64_t object) const {
        return image_.parent() ? geometry_.bytes_before(object, image_.parent_overlap()) : 0;
    }

    /// Reads any part of the image, with zeros for what lies beyond its end.
    void read(std::uint64_t offset, std::span<char> into) const;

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
    /// Leaves what lies beyond the parent's overlap as it is.
    void read_inherited(std::uint64_t offset, std::span<char> into) const;

    Image image_;
    Geometry geometry_;
    DataObjects objects_;
    mutable std::mutex mutex_;
    mutable std::optional<std::pair<Lineage, OpenImage>> parent_;
};

}  // namespace poolshift::ceph
