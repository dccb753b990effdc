#pragma once

// These functions find where two raw images of one size differ. If their layouts differ too, both
// read every byte.

#include <functional>

#include "lib/ceph/image.hpp"
#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

/// One thread at a time calls this callback, which returns false to end the search.
using OnExtent = std::function<bool(Extent)>;

/// Compares the checksums that the copier uses, so the OSDs send no data.
void compare_checksums(const Image& left, const Image& right, const OnExtent& report,
                       const OnProgress& progress);

/// Serves `--verify full`. It reads every byte, and trusts neither checksums nor object maps.
void compare_bytes(const Image& left, const Image& right, const OnExtent& report,
                   const OnProgress& progress);

}  // namespace poolshift::ceph
