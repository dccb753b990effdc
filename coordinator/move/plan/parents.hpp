#pragma once

// When a clone is moved, planning chooses the parent of its copy.

#include "coordinator/records/retired.hpp"
#include "poolshift/model/storage/readers.hpp"

namespace poolshift {

struct Ancestors {
    ImageReader& storage;
    const RetiredIndex& retired;
    /// An earlier move of the same batch will have taken the parent here.
    std::optional<ImageSpec> parent_goes{};
};

/// Sets the route's parents, and adds to its notes. Throws if the copy can have no parent, and the
/// request does not allow for that.
void choose_parent(Route& route, const MoveRequest& request, const ImageInfo& image,
                   const Ancestors& ancestors);

/// Returns the pools that a clone of this image reads: those of its ancestors and data too.
std::vector<PoolSpec> pools_read_through(ImageRef parent, ImageReader& storage);

}  // namespace poolshift
