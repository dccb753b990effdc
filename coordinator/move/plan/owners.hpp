#pragma once

// Who else keeps a record of where a disk is, and would not follow a move.

#include <set>

#include "coordinator/records/job.hpp"

namespace poolshift {

/// Whether whatever names the source now will reach the copy, so that no record becomes wrong.
bool keeps_its_address(const MoveRequest& request, const ImageSpec& destination);
/// Why the request may not move a disk of this domain, if it may not.
std::optional<Problem> manager_obstacle(const Attachment& attachment, const MoveRequest& request);
/// Of a hand-over that asks first: a Nova server that names the image, and is no party.
std::optional<Problem> unasked_server(const MoveRequest& request,
                                      const std::vector<Attachment>& attachments,
                                      const std::set<std::string>& parties);
/// Throws for a detached volume of Cinder's, which only its pool and its name tell from others.
void refuse_cinder_volume(const MoveRequest& request, const std::vector<PoolSpec>& cinders_pools);
/// Throws for an image with a manager's name, unless a domain without a manager uses it.
void refuse_managed_image(const MoveRequest& request, const std::vector<Attachment>& attachments);
/// For a move that goes ahead although a manager owns the image, or may.
std::optional<std::string> manager_warning(const MoveRequest& request,
                                           const std::vector<Attachment>& attachments);

}  // namespace poolshift
