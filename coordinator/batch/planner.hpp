#pragma once

#include "coordinator/batch/selection.hpp"

namespace poolshift {

struct PlannedEntry {
    BatchEntry entry{};
    /// These two only if its state is `planned`.
    MoveRequest request{};
    Planned made{};
    /// The earlier entry that is its parent.
    std::optional<std::size_t> parent{};
};

/// Plans each image, and changes nothing. Parents come before their clones, which can then be
/// cloned from the parents' copies. Throws if Ceph cannot be asked, or a host of which nothing is
/// known.
std::vector<PlannedEntry> plan_batch(const std::vector<ImageSpec>& sources,
                                     const RequestOf& request_of, const Planning& planning);

std::vector<std::string> warnings_of(const Selection& selection,
                                     const std::vector<PlannedEntry>& planned);

/// What is still in a drained pool, and why.
std::vector<PoolBlocker> blockers_of(const PoolSpec& pool, const std::vector<BatchEntry>& entries,
                                     const RetiredIndex& retired, ImageReader& storage);

}  // namespace poolshift
