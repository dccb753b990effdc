#pragma once

// Finding the parts of an image that differ from another image.
// Each function reports extents in order of offset, and holds only a few at a time.

#include <functional>

#include "image.hpp"
#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

/// Returns false to hear no more.
using OnExtent = std::function<bool(Extent)>;

/// Every part where the two images, of one size and layout, really differ. `reached` is told
/// how far the search has come.
void for_each_difference(const Image& left, const Image& right, std::uint64_t offset,
                         bool exhaustive, const OnExtent& report,
                         const std::function<void(std::uint64_t)>& reached);

/// Bytes in the objects of the head, and in those that fast-diff marks in each snapshot.
std::uint64_t used_bytes(const Image& head, bool with_parent);

}  // namespace poolshift::ceph
