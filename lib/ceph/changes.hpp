#pragma once

// Finding the parts of an image that differ from an earlier snapshot or from another image.
// Each function reports extents in order of offset, and holds only a few at a time.

#include <functional>

#include "image.hpp"
#include "poolshift/model/storage/snapshot_copies.hpp"

namespace poolshift::ceph {

/// Returns false to hear no more.
using OnExtent = std::function<bool(Extent)>;

/// The checksums of the whole objects that a pass has read from one snapshot. A snapshot does not
/// change, so a comparison need not have the OSDs read those again.
struct SourceSums {
    /// 4 TiB of objects, in 16 MiB.
    static constexpr std::size_t most = 1U << 20U;

    ImageRef image{};
    SnapshotId snapshot = no_snapshot;
    /// By object number.
    std::vector<std::pair<std::uint64_t, std::uint64_t>> sums{};
};

/// Every part of `source` that may have changed since the snapshot `pass.from`.
void for_each_change(const Image& source, const Pass& pass, const OnExtent& report);

/// Every part where the two images, of one size and layout, really differ. `reached` is told
/// how far the search has come.
void for_each_difference(const Image& left, const Image& right, std::uint64_t offset,
                         bool exhaustive, const OnExtent& report,
                         const std::function<void(std::uint64_t)>& reached,
                         const SourceSums& left_sums = {});

/// Bytes in the objects of the head, and in those that fast-diff marks in each snapshot.
std::uint64_t used_bytes(const Image& head, bool with_parent);

}  // namespace poolshift::ceph
