#pragma once

// The plans of a move and of a reconnect share these steps. Each throws the reason for a refusal.

#include "coordinator/move/plan/placement.hpp"
#include "coordinator/move/plan/planner.hpp"

namespace poolshift {

std::pair<ImageRef, ImageInfo> find_source(const ImageSpec& name, ImageReader& storage,
                                           const RetiredIndex& retired);
/// Notes the placement's delay in the plan if it should pass by itself, and otherwise throws it.
void note_delay(Route& route, const Placement& placement, ImageReader& storage);
/// Has each guest's host try `wanted`, with the credentials that its disk will have. It must also
/// be able to read the pools of a clone's `ancestors`.
void check_guests_access(const Location& destination, AccessRequest wanted,
                         const std::vector<PoolSpec>& ancestors, const Placement& placement,
                         Inspection& hosts);
void require_monitors_of(const std::string& cluster, const std::vector<Monitor>& monitors,
                         PoolReader& storage);
void check_releases(const Placement& placement, Inspection& hosts);
/// Returns what else than the image's name will change in any of its disks.
std::set<std::string> changes_of(const Location& destination, const Placement& placement);
/// Fills in the plan's method and guest, and notes those changes.
void describe_guests(Route& route, const Placement& placement);
std::vector<VolumeUser> guests_of(const Placement& placement, const std::vector<HostReport>& hosts);

}  // namespace poolshift
