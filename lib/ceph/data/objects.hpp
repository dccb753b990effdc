#pragma once

// This file finds which RADOS objects an image has.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/ceph/data/data_objects.hpp"
#include "lib/ceph/data/object_map.hpp"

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
    /// Returns the object that holds this byte, and the part of it that goes on with the next
    /// bytes.
    std::pair<std::uint64_t, Extent> locate(std::uint64_t offset) const;
    /// Returns how many of an object's bytes lie before `offset` in the image.
    std::uint64_t bytes_before(std::uint64_t object, std::uint64_t offset) const;

private:
    std::uint64_t stripe_unit() const {
        return layout_.stripe_count == 1 ? layout_.object_size : layout_.stripe_unit;
    }

    Layout layout_;
    std::uint64_t size_;
};

/// Returns what the object map lists, or every object that the image could have if there is no map.
IndexSet possible_objects(const Image& image, const std::optional<ObjectMap>& map);
inline IndexSet possible_objects(const Image& image) {
    return possible_objects(image, load_object_map(image));
}
/// Reads the object map if it is valid, and otherwise asks the OSDs.
IndexSet existing_objects(const Image& image);
/// Asks the OSDs, with one request for each of these objects.
IndexSet probe_objects(const Image& image, const IndexSet& objects);
/// Returns the periods in which an ancestor of a clone has data.
IndexSet inherited_periods(const Image& image);

/// Calls `visit` with the members below `end`, in order and some thousands at a time.
void for_each_batch(const IndexSet& objects, std::uint64_t end,
                    const std::function<void(const std::vector<std::uint64_t>&)>& visit);
/// Sweeps these objects: it asks the OSDs for the version of each.
void for_each_version(const Image& image, const IndexSet& objects,
                      const std::function<void(std::uint64_t, const ObjectVersion&)>& visit,
                      const OnProgress& progress = ignore_progress);

}  // namespace poolshift::ceph
