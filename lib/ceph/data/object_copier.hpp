#pragma once

// The copier makes one object of the destination equal to the source's, and checks the result.

#include <functional>

#include "lib/ceph/data/object_pairs.hpp"
#include "lib/ceph/data/window.hpp"

namespace poolshift::ceph {

/// This class is thread-safe.
class ObjectCopier {
public:
    /// This callback gets the size of each write in bytes, and may wait or throw.
    using OnWritten = std::function<void(std::uint64_t)>;

    /// `head` is the source's head, even if `source` is at a snapshot.
    ObjectCopier(const Image& head, const Image& source, const Image& destination,
                 const ObjectPairs& pairs, std::uint64_t bandwidth);

    /// Under a low bandwidth limit, writing whole objects would leave long gaps without progress.
    bool writes_in_pieces() const { return longest_write_ < object_size_; }

    /// Afterwards the two objects are equal at the versions in `pair`.
    void make_equal(ObjectPair& pair, const OnWritten& written,
                    const Budget::OnWaiting& waiting) const;

private:
    class Work;

    const Image& destination_;
    const Geometry geometry_;
    const std::uint64_t object_size_;
    const ObjectView& from_;
    const ObjectView& to_;
    const bool thick_;
    const bool has_snapshots_;
    const std::uint64_t shortest_skip_;
    const std::uint64_t longest_write_;
    const bool by_osds_;
    const bool frees_zeros_;
};

}  // namespace poolshift::ceph
