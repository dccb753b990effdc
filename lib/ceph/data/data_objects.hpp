#pragma once

// An image's RADOS objects, read without librbd, each together with the version that it had.

#include <rados/librados.hpp>
#include <span>

#include "lib/ceph/data/patches.hpp"
#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

/// All zeros for an object that does not exist: the OSD would give its placement group's version.
struct ObjectVersion {
    std::uint64_t version = 0;
    std::uint64_t size = 0;
    std::uint64_t written_ns = 0;

    /// Of an object that may exist, and has to be asked about.
    static ObjectVersion unknown() { return {UINT64_MAX}; }
    bool exists() const { return version != 0; }
    bool operator==(const ObjectVersion&) const = default;
};

/// In nanoseconds, by the clock with which this host stamps its writes.
std::uint64_t time_of_day();

/// Whether what an OSD reads for us is worth room in its cache, which the guests' data needs.
enum class Reuse { soon, none };

/// For any number of threads. Every request goes to the object's primary OSD, and a change keeps
/// what the image's snapshots hold.
class DataObjects {
public:
    explicit DataObjects(const Image& image);

    const Pool& pool() const { return pool_; }
    const std::string& prefix() const { return prefix_; }

    std::vector<ObjectVersion> versions(std::span<const std::uint64_t> objects) const;
    ObjectVersion read(std::uint64_t object, std::uint64_t length,
                       librados::bufferlist& data) const;
    /// Each part into a buffer of its own, with zeros where it lies beyond the object's end.
    ObjectVersion read(std::uint64_t object, std::span<const Extent> parts,
                       std::span<librados::bufferlist> data) const;
    /// Of the blocks that it has in its first `length` bytes. Nothing if it ends within a block.
    std::optional<BlockSums> block_sums(std::uint64_t object, std::uint64_t length,
                                        ObjectVersion& seen, Reuse reuse) const;

    /// Cuts an object to no length, or removes it. Does nothing unless it still has that version.
    void empty(std::uint64_t object, const ObjectVersion& seen, bool keep_object) const;
    /// Has the OSDs replace an object by that of the same number in `source`, of the same cluster.
    /// False if that no longer has the version `seen`. The copy takes on its version and its time.
    ///
    /// The OSD holds back every other request for the object until the copy has ended. So one that
    /// a deposed leader began cannot land after its successor has looked at the object.
    bool copy_from(const DataObjects& source, std::uint64_t object,
                   const ObjectVersion& seen) const;

private:
    class Request;

    Pool pool_;
    mutable librados::IoCtx context_;
    std::string prefix_;
};

}  // namespace poolshift::ceph
