#pragma once

// A pass over all the objects of an image, which may be changing. It takes no snapshot.

#include "objects.hpp"
#include "poolshift/model/storage/live_copies.hpp"

namespace poolshift::ceph {

struct PassImages {
    /// The source's, which is thick or thin.
    const Image& head;
    /// The same, or one of its snapshots.
    const Image& source;
    const Image& destination;
};

/// As LiveCopies::copy_head.
std::string copy_head(const PassImages& images, std::uint64_t bandwidth, Versions& versions,
                      const OnProgress& progress);
std::string version_digest(const Image& image);
/// When the last of these objects was written.
std::uint64_t last_write(const Image& image, const IndexSet& objects);

}  // namespace poolshift::ceph
