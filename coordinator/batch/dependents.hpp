#pragma once

// These functions find the images that need a drained pool, and where each goes. They do no I/O.

#include "coordinator/records/batch.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/model/survey.hpp"

namespace poolshift {

struct Dependent {
    ImageSpec image{};
    /// This is the image's own name if it is in the pool or has its data there. Otherwise it is the
    /// name of the nearest such ancestor.
    std::string root{};
};

/// Returns each named image that is in the pool or one of its namespaces, has its data there, or
/// descends from such an image. Ancestors in the trash count too.
std::vector<Dependent> dependents_of(const PoolSpec& pool, const std::vector<SurveyedPool>& pools,
                                     const RetiredIndex& retired);

/// Returns the request for one image of the cluster that `batch` drains.
MoveRequest cluster_request(const BatchRequest& batch, const ImageSpec& source,
                            const std::string& data_pool);

/// An image in a namespace goes to the destination's namespace of that name. An image in another
/// pool stays there, and only its parent or its data pool changes.
MoveRequest dependent_request(const BatchRequest& batch, const ImageSpec& source,
                              const std::string& data_pool);

}  // namespace poolshift
