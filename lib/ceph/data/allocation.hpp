#pragma once

// These functions keep a thin image thin, and a thick image thick.

#include "lib/ceph/data/objects.hpp"

namespace poolshift::ceph {

/// Returns true if every object has its full length, as after `rbd create --thick-provision`.
bool is_thick(const Image& image);

/// Counts the bytes in the objects of the head, and in those that fast-diff marks in each snapshot.
/// A large image with no object map is only sampled.
std::uint64_t used_bytes(const Image& head, bool with_parent);

void free_zero_objects(const Image& source, const Image& copy, const OnProgress& progress);

}  // namespace poolshift::ceph
