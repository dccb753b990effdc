#pragma once

// This file reads an image's RADOS objects without librbd, each together with its version.

#include <rados/librados.hpp>
#include <span>

#include "lib/ceph/data/patches.hpp"
#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

/// All fields are zero for an absent object. The OSD would give its placement group's version.
struct ObjectVersion {
    std::uint64_t version = 0;
    std::uint64_t size = 0;
    std::uint64_t written_ns = 0;

    /// Stands for an object that may exist, and that the OSD must be asked about.
    static ObjectVersion unknown() { return {UINT64_MAX}; }
    bool exists() const { return version != 0; }
    bool operator==(const ObjectVersion&) const = default;
};

/// Returns the time in nanoseconds, by the clock with which this host stamps its writes.
std::uint64_t time_of_day();

/// Says whether a read is worth room in the OSD's cache, which the guests' data needs.
enum class Reuse { soon, none };

/// This class is thread-safe. Every request goes to the object's primary OSD, and a change keeps
/// what the image's snapshots hold.
class DataObjects {
public:
    explicit DataObjects(const Image& image);

    const Pool& pool() const { return pool_; }

    std::vector<ObjectVersion> versions(std::span<const std::uint64_t> objects) const;
    ObjectVersion read(std::uint64_t object, std::uint64_t length,
                       librados::bufferlist& data) const;
    /// Reads each part into its own buffer, with zeros for whatever lies beyond the object's end.
    ObjectVersion read(std::uint64_t object, std::span<const Extent> parts,
                       std::span<librados::bufferlist> data) const;
    /// Returns the checksums of the blocks that the object has in its first `length` bytes, or
    /// nothing if the object ends within a block.
    std::optional<BlockSums> block_sums(std::uint64_t object, std::uint64_t length,
                                        ObjectVersion& seen, Reuse reuse) const;
    /// Reads a block, and leaves it in no cache.
    void touch(std::uint64_t object) const;

    /// Makes these changes in one request. `data` has a buffer for each patch that is not zeros.
    void write(std::uint64_t object, std::span<const Patch> patches,
               std::span<librados::bufferlist> data, std::uint32_t hint_flags = 0) const;
    /// Leaves an empty object, or none.
    void clear(std::uint64_t object, bool keep_object) const;
    /// Truncates an object to zero, or removes it. Does nothing unless its version is still `seen`.
    void empty(std::uint64_t object, const ObjectVersion& seen, bool keep_object) const;
    /// Has the OSDs copy an object, with its version and time, from `source` in the same cluster.
    /// The `holes` are never written. Returns false if the source no longer has the version `seen`.
    ///
    /// The OSD holds back every other request for the object until the copy has ended. So a copy
    /// that a former leader began cannot land after the new leader has looked at the object.
    bool copy_from(const DataObjects& source, std::uint64_t object, const ObjectVersion& seen,
                   std::span<const Patch> holes) const;

private:
    class Request;

    Pool pool_;
    mutable librados::IoCtx context_;
    std::string prefix_;
    std::uint64_t object_size_;
};

}  // namespace poolshift::ceph
