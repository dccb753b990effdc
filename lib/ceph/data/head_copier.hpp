#pragma once

// A pass copies all the objects of an image, which may be changing. It takes no snapshot.

#include "lib/ceph/rados.hpp"
#include "poolshift/model/storage/copies.hpp"

namespace poolshift::ceph {

/// Implements Copies::copy_head, for a source in `from` and a destination in `to`.
std::string copy_head(const Pool& from, const Pool& to, const HeadPass& pass, Versions& versions,
                      const OnProgress& progress);

}  // namespace poolshift::ceph
