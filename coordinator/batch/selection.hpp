#pragma once

#include "coordinator/move/planner.hpp"
#include "coordinator/records/batch_record.hpp"

namespace poolshift {

struct Selection {
    std::vector<ImageSpec> images{};
    /// Where that is not what the request seems to mean.
    std::vector<std::string> warnings{};
};

/// The images that the request names, each once. Throws if the request itself is wrong.
Selection select_sources(const BatchRequest& request, const Planning& planning);

}  // namespace poolshift
