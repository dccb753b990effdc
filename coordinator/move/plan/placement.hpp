#pragma once

// These rules say what can be moved and how. Planning applies them, and so does each later
// decision, since anything may change during the copy.

#include <optional>
#include <string>
#include <vector>

#include "coordinator/fleet/absence.hpp"
#include "coordinator/records/job.hpp"
#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct Placement {
    /// A refusal says why the move cannot go on.
    std::optional<Problem> refusal{};
    /// A delay says why the move must wait.
    std::optional<Problem> delay{};
    /// The attachments point into the hosts' reports, which must outlive them.
    std::vector<Attachment> attachments{};
    /// This guest has the image open.
    std::optional<Attachment> guest{};
    /// If several guests have the image open, this lists them all. They may then only read it.
    std::vector<Attachment> readers{};
    Method method = Method::precopy;
    std::string reason{};
    bool reconnects = false;
};

std::optional<Problem> image_obstacle(const ImageSpec& name, const ImageInfo& image);
/// Returns a problem if it is unclear whether a disk is this image or another cluster's namesake.
std::optional<Problem> unknown_cluster(const ImageSpec& source,
                                       const std::vector<HostReport>& hosts,
                                       const ClusterMap& clusters);

Placement place(const MoveRequest& request, const ImageSpec& destination,
                const std::vector<std::string>& watchers, const std::vector<HostReport>& hosts,
                const ClusterMap& clusters);

std::optional<Problem> size_obstacle(const ImageSpec& name, const ImageInfo& image,
                                     const Placement& placement);

/// Refuses a move in place below level 3, where a fence leaves no tombstone. Nova would make a
/// blank disk in place of the fenced one, and delete the source.
std::optional<Problem> level_obstacle(const MoveRequest& request, bool in_place, int level);

/// Returns whether the move waits out this refusal during the copy, as someone may end its cause.
bool is_temporary(const Problem& refusal);

/// A cutover is expected to need no longer a suspension than this, somewhat more than was measured.
/// With a shorter --max-pause, no suspension might suffice to take the guest off its overlay.
inline constexpr Millis shortest_pause{200};

}  // namespace poolshift
