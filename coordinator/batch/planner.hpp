#pragma once

#include "coordinator/batch/selection.hpp"

namespace poolshift {

struct PlannedEntry {
    BatchEntry entry{};
    /// `request` and `made` are valid only if the entry's state is `planned`.
    MoveRequest request{};
    Planned made{};
    /// This is the index of the earlier entry for the image's parent.
    std::optional<std::size_t> parent{};
    /// The image, or an ancestor of it, gets another parent and stays the image that it is.
    bool follows = false;
};

/// Plans each image, and changes nothing. Parents come before their clones, which can then be
/// cloned from the parents' copies. Throws if Ceph cannot be asked, or if a host cannot be asked
/// and nothing is known of it.
std::vector<PlannedEntry> plan_batch(const std::vector<ImageSpec>& sources,
                                     const BatchRequest& request, const Planning& planning,
                                     const Journal& journal);

std::vector<std::string> warnings_of(const Selection& selection,
                                     const std::vector<PlannedEntry>& planned);
/// Returns what the moves change in their disks besides the images' names, if anything.
std::optional<std::vector<std::string>> changes_of(const std::vector<PlannedEntry>& planned);

/// Returns what is still in a drained pool, and why.
std::vector<PoolBlocker> blockers_of(const PoolSpec& pool, const std::vector<BatchEntry>& entries,
                                     const RetiredIndex& retired, ImageReader& storage);

}  // namespace poolshift
