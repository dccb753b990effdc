#pragma once

#include <string>

#include "image.hpp"

namespace poolshift::ceph {

/// Carries out the pass from `source`, open at `pass.to`, and returns the digest of what it read.
/// Without a destination it only reads.
std::string run_pass(const Image& source, const Image* destination, const Pass& pass,
                     const OnProgress& progress);

}  // namespace poolshift::ceph
