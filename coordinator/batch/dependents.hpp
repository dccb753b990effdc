#pragma once

// What else needs a pool that is drained, and where each of those goes. It does no I/O.

#include "coordinator/records/batch.hpp"
#include "coordinator/records/retired.hpp"
#include "poolshift/model/survey.hpp"

namespace poolshift {

struct Dependent {
    ImageSpec image{};
    /// Its own name if it is in the pool or has its data there. Otherwise that of the nearest
    /// ancestor which does.
    std::string root{};
};

/// Each image with a name that is in the pool or a namespace of it, has its data there, or descends
/// from one that does. Ancestors count in the trash too.
std::vector<Dependent> dependents_of(const PoolSpec& pool, const std::vector<SurveyedPool>& pools,
                                     const RetiredIndex& retired);

/// An image of a namespace goes to the destination's namespace of that name. One of another pool
/// stays there, and only its parent or its data pool changes.
MoveRequest dependent_request(const BatchRequest& batch, const ImageSpec& source,
                              const std::string& data_pool);

}  // namespace poolshift
