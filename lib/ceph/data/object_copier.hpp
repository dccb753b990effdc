#pragma once

// The copier makes one object of the destination equal to the source's, and checks the result. It
// writes without librbd, which could neither have the OSDs copy nor mark many objects at once.

#include <functional>

#include "lib/ceph/data/object_pairs.hpp"
#include "lib/ceph/data/window.hpp"
#include "lib/ceph/header_watch.hpp"

namespace poolshift::ceph {

/// This class is thread-safe.
class ObjectCopier {
public:
    /// This callback gets the size of each write in bytes, and may wait or throw.
    using OnWritten = std::function<void(std::uint64_t)>;

    /// `head` is the source's head, even if the pass reads a snapshot.
    ObjectCopier(const Image& head, const ObjectPairs& pairs, const HeadPass& pass);

    /// Under a low bandwidth limit, writing whole objects would leave long gaps without progress.
    bool writes_in_pieces() const { return longest_write_ < to_.image().layout().object_size; }
    /// Returns the number of OSDs in the smaller of the two pools.
    std::size_t osds() const { return osds_; }

    /// Lists the objects that are about to be made in the destination's object map.
    void announce(const std::vector<ObjectPair>& pairs);
    /// Afterwards the two objects are equal at the versions in `pair`.
    void make_equal(ObjectPair& pair, const OnWritten& written, const Budget::OnWaiting& waiting);
    /// Reads the destination's object map back.
    void finish() const { map_.require_stored(); }

private:
    class Work;

    // These three ask Ceph only when they are first needed, which in most passes is never.
    bool is_thick();
    bool inherits_data(std::uint64_t object);
    const OpenImage& opened();

    const Image& head_;
    const ObjectView& from_;
    const ObjectView& to_;
    const Geometry geometry_;
    const bool has_snapshots_;
    const std::uint64_t shortest_skip_;
    const std::uint64_t longest_write_;
    /// Without this, someone could remove the destination, and the copier would leave objects
    /// behind.
    std::optional<HeaderWatch> watch_;
    MapKeeper map_;
    std::size_t osds_ = 0;
    std::uint32_t hint_ = 0;
    bool by_osds_ = false;
    bool erasure_coded_ = false;

    std::mutex mutex_;
    std::optional<bool> thick_;
    std::optional<IndexSet> inherited_;
    std::optional<OpenImage> opened_;
};

}  // namespace poolshift::ceph
