#pragma once

#include "coordinator/journal/batches.hpp"
#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

struct Selection {
    std::vector<ImageSpec> images{};
    /// Where that is not what the request seems to mean.
    std::vector<std::string> warnings{};
};

/// The request for one image of a batch, given its data pool.
using RequestOf = std::function<MoveRequest(const ImageSpec&, const std::string& data_pool)>;

/// The images that the request names, each once. Throws if the request itself is wrong.
Selection select_sources(const BatchRequest& request, const Planning& planning,
                         const BatchJournal& batches);
RequestOf requests_of(const BatchRequest& request, const Planning& planning,
                      const BatchJournal& batches);

}  // namespace poolshift
