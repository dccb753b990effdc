#pragma once

// These functions check the work of a block job while the guest runs.

#include "lib/ceph/image.hpp"
#include "poolshift/model/storage/comparisons.hpp"

namespace poolshift::ceph {

/// Implements Comparisons::differences.
std::vector<Difference> find_differences(const JobSides& sides, const Image& top,
                                         const Image& target,
                                         const std::optional<std::vector<Difference>>& earlier,
                                         const OnProgress& progress);
/// Implements Comparisons::disks_differ.
bool disks_differ(const JobSides& sides, const Image& top, const Image& base, const Image& target,
                  std::uint64_t stamp, const OnProgress& progress);

bool overlay_is_ahead(const Image& overlay, const Image& base);

}  // namespace poolshift::ceph
