#pragma once

// A pass over all the objects of an image, which may be changing. It takes no snapshot.

#include "lib/ceph/data/objects.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift::ceph {

/// All are read-only. The pass opens the destination for writing only if it has something to write.
struct PassImages {
    /// The source's, which is thick or thin.
    const Image& head;
    /// The same, or one of its snapshots.
    const Image& source;
    const Image& destination;
};

/// As Copies::copy_head.
std::string copy_head(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
                      const OnProgress& progress);

}  // namespace poolshift::ceph
