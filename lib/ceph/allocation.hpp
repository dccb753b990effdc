#pragma once

// Keeping a thin image thin, and a thick one thick.

#include "objects.hpp"

namespace poolshift::ceph {

/// Every object is there at its full length, as `rbd create --thick-provision` leaves them.
bool is_thick(const Image& image, const IndexSet& existing);

void drop_filler(const Image& source, const Image& copy, const OnProgress& progress);

}  // namespace poolshift::ceph
