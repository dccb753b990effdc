#pragma once

// A pass copies all the objects of an image, which may be changing. It takes no snapshot.

#include "lib/ceph/data/objects.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift::ceph {

/// These images are read-only. The pass opens the destination for writing only if it must write.
struct PassImages {
    /// The source's head decides whether the copy is thick or thin.
    const Image& head;
    /// The pass reads this image, which is `head` or one of its snapshots.
    const Image& source;
    const Image& destination;
};

/// Implements Copies::copy_head.
std::string copy_head(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
                      const OnProgress& progress);

}  // namespace poolshift::ceph
