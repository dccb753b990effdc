#pragma once

// Checking the work of a block job while the guest runs.

#include "image.hpp"
#include "poolshift/model/storage/live_copies.hpp"

namespace poolshift::ceph {

/// As LiveCopies::differences.
std::vector<Difference> find_differences(const JobSides& sides, const Image& top,
                                         const Image& target,
                                         const std::optional<std::vector<Difference>>& earlier,
                                         const OnProgress& progress);
/// As LiveCopies::disks_differ.
bool disks_differ(const JobSides& sides, const Image& top, const Image& base, const Image& target,
                  std::uint64_t stamp, const OnProgress& progress);

}  // namespace poolshift::ceph
