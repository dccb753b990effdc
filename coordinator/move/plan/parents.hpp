#pragma once

// Whose clone the copy of a clone becomes.

#include "coordinator/records/retired.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

struct Ancestors {
    ImageReader& storage;
    const RetiredIndex& retired;
    /// As in `plan_move`.
    std::optional<ImageSpec> parent_goes{};
};

/// Sets the route's parents, and adds to its notes. Throws if the copy can have no parent, and the
/// request does not allow for that.
void choose_parent(Route& route, const MoveRequest& request, const ImageInfo& image,
                   const Ancestors& ancestors);

}  // namespace poolshift
