#pragma once

// The copy of a head that may be changing, an object at a time and with no snapshot.

#include "objects.hpp"
#include "poolshift/model/storage/live_copies.hpp"

namespace poolshift::ceph {

/// As LiveCopies::copy_head.
std::string copy_head(const Image& source, const Image& destination, std::uint64_t bandwidth,
                      Versions& versions, const OnProgress& progress);
std::string version_digest(const Image& image);
/// When the last of these objects was written.
std::uint64_t last_write(const Image& image, const IndexSet& objects);

}  // namespace poolshift::ceph
