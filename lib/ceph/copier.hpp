#pragma once

#include <string>

#include "changes.hpp"

namespace poolshift::ceph {

/// Carries out the pass from `source`, open at `pass.to`, and returns the digest of what it read.
/// Without a destination it only reads.
std::string run_pass(const Image& source, const Image* destination, const Pass& pass,
                     const OnProgress& progress, SourceSums* sums = nullptr);

}  // namespace poolshift::ceph
