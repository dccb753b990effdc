#pragma once

// What stands against the move of an image, and does not show in its description.

#include "lib/ceph/image.hpp"
#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

std::optional<Problem> unfit_to_move(const Pool& pool, const std::string& name);
/// A lock from `rbd lock add`. librbd never breaks one, and would wait for it for ever.
std::optional<Problem> advisory_lock(const Pool& pool, const std::string& id,
                                     const std::string& name);
/// Whether the head has an object that its object map lacks. A guest may be writing meanwhile.
bool has_unmapped_object(const Image& image, const OnProgress& progress);

}  // namespace poolshift::ceph
