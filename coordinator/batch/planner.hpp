#pragma once

#include "coordinator/move/planner.hpp"
#include "coordinator/records/batch_record.hpp"

namespace poolshift {

struct PlannedEntry {
    BatchEntry entry{};
    /// These two only if its state is `planned`.
    MoveRequest request{};
    Route route{};
    /// The earlier entry that is its parent.
    std::optional<std::size_t> parent{};
};

/// The images that the request names, each once. Throws if the request itself is wrong.
std::vector<ImageSpec> sources_of(const BatchRequest& request, const Planning& planning);

/// Plans each image, and changes nothing. Parents come before their clones, which can then be
/// cloned from the parents' copies. Throws if Ceph or a host cannot be asked.
std::vector<PlannedEntry> plan_batch(const std::vector<ImageSpec>& sources, const MoveRequest& each,
                                     const Planning& planning);

BatchPlan summarise(const std::vector<PlannedEntry>& planned);

/// What is still in a drained pool, and why.
std::vector<Pin> pins_of(const PoolSpec& pool, const std::vector<BatchEntry>& entries,
                         const RetiredIndex& retired, Storage& storage);

}  // namespace poolshift
