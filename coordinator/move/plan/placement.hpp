#pragma once

// The rules for what can be moved and how. Planning applies them, and so does each later
// decision, since anything may change during the copy.

#include <optional>
#include <string>
#include <vector>

#include "coordinator/fleet/absence.hpp"
#include "coordinator/records/job.hpp"
#include "poolshift/model/attachment.hpp"

namespace poolshift {

struct Placement {
    /// The move cannot go on.
    std::optional<Problem> refusal{};
    /// It cannot go on just now.
    std::optional<Problem> delay{};
    /// Points into the reports.
    std::vector<Attachment> attachments{};
    /// The guest that has the image open, if any does.
    std::optional<Attachment> guest{};
    /// All of them, if there are several. They can then only read it.
    std::vector<Attachment> readers{};
    Method method = Method::precopy;
    std::string reason{};
};

std::optional<Problem> image_obstacle(const ImageSpec& name, const ImageInfo& image);
/// Of a disk that may be this image, or a namesake in another cluster.
std::optional<Problem> unknown_cluster(const ImageSpec& source,
                                       const std::vector<HostReport>& hosts,
                                       const ClusterMap& clusters);

Placement place(const MoveRequest& request, const ImageSpec& destination,
                const std::vector<std::string>& watchers, const std::vector<HostReport>& hosts,
                const ClusterMap& clusters);

std::optional<Problem> size_obstacle(const ImageSpec& name, const ImageInfo& image,
                                     const Placement& placement);

/// With no tombstone, Nova would make a blank disk in place of a fenced one, and delete the source.
std::optional<Problem> level_obstacle(bool in_place, int level);

/// Whether a refusal that comes up during the copy is waited out, since someone may end its cause.
bool may_pass(const Problem& refusal);

/// The longest suspension that a cutover is expected to need, somewhat more than in the lab. A
/// shorter --max-pause could leave no suspension long enough to take the guest off its overlay.
inline constexpr Millis shortest_pause{200};

}  // namespace poolshift
