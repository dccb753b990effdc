#pragma once

// Keeping a thin image thin, and a thick one thick.

#include "lib/ceph/data/objects.hpp"

namespace poolshift::ceph {

/// Every object is there at its full length, as `rbd create --thick-provision` leaves them.
bool is_thick(const Image& image, const IndexSet& existing);

/// Counts the bytes in the objects of the head, and in those that fast-diff marks in each snapshot.
std::uint64_t used_bytes(const Image& head, bool with_parent);

void drop_filler(const Image& source, const Image& copy, const OnProgress& progress);

}  // namespace poolshift::ceph
