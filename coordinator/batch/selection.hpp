#pragma once

#include "coordinator/journal/journal.hpp"
#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

struct Selection {
    std::vector<ImageSpec> images{};
    /// These say where the selection differs from what the request seems to mean.
    std::vector<std::string> warnings{};
};

/// Returns the request for one image of a batch, given the image's data pool.
using RequestOf = std::function<MoveRequest(const ImageSpec&, const std::string& data_pool)>;

/// Returns each image that the request names, once. Throws if the request itself is wrong.
Selection select_sources(const BatchRequest& request, const Planning& planning,
                         const Journal& journal);
RequestOf requests_of(const BatchRequest& request, const Planning& planning,
                      const Journal& journal);

}  // namespace poolshift
