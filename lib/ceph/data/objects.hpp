#pragma once

// This file finds which RADOS objects an image has.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/ceph/data/index_set.hpp"
#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

/// A period is the run of bytes that one set of striped objects holds: one object, by default.
class Geometry {
public:
    explicit Geometry(const Image& image);

    std::uint64_t period_bytes() const { return layout_.object_size * layout_.stripe_count; }
    std::uint64_t objects_per_period() const { return layout_.stripe_count; }
    std::uint64_t periods() const { return (size_ + period_bytes() - 1) / period_bytes(); }
    std::uint64_t objects() const { return periods() * objects_per_period(); }
    /// Returns the extent of `count` periods, cut off at the image's end.
    Extent extent(std::uint64_t period, std::uint64_t count = 1) const;
    IndexSet periods_of(const IndexSet& objects) const;
    /// Returns the extents that this part of an object holds, in order, up to the image's end.
    std::vector<Extent> image_extents(std::uint64_t object, Extent part) const;
    /// Returns how many of an object's bytes lie before `offset` in the image.
    std::uint64_t bytes_before(std::uint64_t object, std::uint64_t offset) const;

private:
    Layout layout_;
    std::uint64_t size_;
};

/// Reads the object map if it is valid, and otherwise asks the OSDs.
IndexSet existing_objects(const Image& image);
/// Asks the OSDs, with one request for each object that the image could have.
IndexSet probe_objects(const Image& image);
/// Returns what fast-diff marks as written since the previous snapshot. Use it only for estimates.
IndexSet rewritten_objects(const Image& image);
/// Returns the periods in which an ancestor of a clone has data.
IndexSet inherited_periods(const Image& image);

}  // namespace poolshift::ceph
