#pragma once

// The rules for what can be moved and how. Planning applies them, and so does each later
// decision, since anything may change during the copy.

#include <optional>
#include <string>
#include <vector>

#include "coordinator/records/job.hpp"
#include "poolshift/model/storage.hpp"

namespace poolshift {

inline constexpr auto unaccounted_watcher = "unaccounted-watcher";

struct Placement {
    /// The move cannot go on.
    std::optional<Problem> refusal{};
    /// It cannot go on just now.
    std::optional<Problem> delay{};
    /// Points into the reports.
    std::vector<Attachment> attachments{};
    /// The one guest that has the image open, if any does.
    std::optional<Attachment> guest{};
    Method method = Method::precopy;
    std::string reason{};
};

std::optional<Problem> image_obstacle(const ImageSpec& name, const ImageInfo& image);
std::optional<Problem> unreachable_host(const std::vector<HostReport>& hosts);

Placement place(const MoveRequest& request, const ImageSpec& destination, const ImageInfo& source,
                const std::vector<std::string>& watchers, const std::vector<HostReport>& hosts,
                const ClusterMap& clusters);

/// How long a precopy cutover would suspend the guest.
Millis estimate_pause(std::uint64_t image_size, const Backlog& backlog = {});
/// Write limits under which a round's backlog should fit the pause. Never above the disk's own.
IoLimits throttled_limits(const IoLimits& original, Millis spare_pause, int step);

}  // namespace poolshift
