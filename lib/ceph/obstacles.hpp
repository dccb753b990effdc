#pragma once

// These functions find obstacles to a move that an ImageInfo does not show.

#include "lib/ceph/image.hpp"
#include "poolshift/model/storage/progress.hpp"

namespace poolshift::ceph {

std::optional<Problem> unfit_to_move(const Pool& pool, const std::string& name);
/// Reports a lock from `rbd lock add`. librbd never breaks such a lock, and would wait for ever.
std::optional<Problem> advisory_lock(const ImageSpec& image, const std::vector<Lock>& locks);
/// Returns true if the head has an object that its object map lacks. A guest may write meanwhile.
bool has_unmapped_object(const Image& image, const OnProgress& progress);

}  // namespace poolshift::ceph
