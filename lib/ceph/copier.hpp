#pragma once

#include <string>

#include "changes.hpp"
#include "poolshift/model/storage/snapshot_copies.hpp"

namespace poolshift::ceph {

/// Gives the destination the source's size and, for a clone, its reach into the parent, which
/// only shrinking can shorten.
void match_size(const Image& source, const Image& destination);
bool sizes_match(const Image& source, const Image& destination);

/// Carries out the pass from `source`, open at `pass.to`, and returns the digest of what it read.
/// Without a destination it only reads.
std::string run_pass(const Image& source, const Image* destination, const Pass& pass,
                     const OnProgress& progress, SourceSums* sums = nullptr);

}  // namespace poolshift::ceph
