#pragma once

// Opening and describing an image takes librbd some twenty requests, one after another. A move does
// it at every step, and nearly always finds the image as it was.

#include <list>
#include <memory>
#include <mutex>

#include "lib/ceph/image.hpp"

namespace poolshift::ceph {

/// Keeps the last few images that were opened for reading. Each use asks the OSDs, in one round
/// trip, whether anything that an ImageInfo depends on has changed.
class OpenImages {
public:
    /// Returns nothing if there is no such image.
    std::optional<ImageInfo> inspect(const Pool& pool, const std::string& id);
    /// Returns the image's head. Do not read its data through librbd, whose cache may be turned on.
    std::shared_ptr<const Image> cached_head(const Pool& pool, const std::string& id);

private:
    struct Opened;

    /// Returns null for an image that is missing, trashed or mirrored. Such an image is not kept.
    std::shared_ptr<const Opened> find(const Pool& pool, const std::string& id, std::string& name);

    std::mutex mutex_;
    std::list<std::shared_ptr<const Opened>> newest_first_;
};

}  // namespace poolshift::ceph
