#pragma once

// These checks find managers that keep a record of where a disk is, and would not follow a move.

#include <set>

#include "coordinator/records/job.hpp"

namespace poolshift {

/// Returns whether whatever names the source now will reach the copy, so no record becomes wrong.
bool keeps_its_address(const MoveRequest& request, const ImageSpec& destination);
/// Returns a problem if the domain's manager would not know of the move.
std::optional<Problem> manager_obstacle(const Attachment& attachment, const MoveRequest& request);
/// Refuses a hand-over that asks first if a Nova server names the image and is no party to it.
std::optional<Problem> unasked_server(const MoveRequest& request,
                                      const std::vector<Attachment>& attachments,
                                      const std::set<std::string>& parties);
/// Throws for a detached Cinder volume, which can be recognized only by its pool and its name.
void refuse_cinder_volume(const MoveRequest& request, const std::vector<PoolSpec>& cinders_pools);
/// Throws for an image with a manager's name, unless a domain without a manager uses it.
void refuse_managed_image(const MoveRequest& request, const std::vector<Attachment>& attachments);
/// Returns a warning for a move that goes ahead although a manager may own the image.
std::optional<std::string> manager_warning(const MoveRequest& request,
                                           const std::vector<Attachment>& attachments);

}  // namespace poolshift
