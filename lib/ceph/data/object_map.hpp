#pragma once

// This file reads and changes an image's object map without librbd.

#include <mutex>

#include "lib/ceph/data/index_set.hpp"
#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

struct ObjectMap {
    IndexSet existing{};
    /// Fast-diff marks these as written since the previous snapshot. That is wrong after a
    /// rollback.
    IndexSet written{};
};

/// Returns nothing if the image has no valid map.
std::optional<ObjectMap> load_object_map(const Image& image);

/// Keeps the map right for an image whose objects are written without librbd. No client may have
/// the image open, since the owner of its lock goes by a copy of the map. This class is
/// thread-safe.
class MapKeeper {
public:
    /// `map` is what `load_object_map` has returned for the image.
    MapKeeper(const Image& image, const std::optional<ObjectMap>& map)
        : image_(image), map_(map.value_or(ObjectMap{})) {}

    /// Marks these objects as written, with one request for each run. They must be in order.
    void before_writing(std::vector<std::uint64_t> objects);
    /// Takes an object that does not exist off the map, if it is there.
    void note_absent(std::uint64_t object);
    /// Reads the map back, and throws unless it lists each object that was marked.
    void require_stored() const;

private:
    const Image& image_;
    std::mutex mutex_;
    ObjectMap map_;
    IndexSet marked_;
};

}  // namespace poolshift::ceph
