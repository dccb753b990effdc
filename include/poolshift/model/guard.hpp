#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/attachment.hpp"

namespace poolshift {

inline constexpr auto default_guard_file = "/var/lib/poolshift/guard";

BOOST_DEFINE_ENUM_CLASS(GuardReason, moved, cutting_over)

/// A name on which no guest may start.
struct GuardEntry {
    ImageSpec image{};
    GuardReason reason = GuardReason::moved;
    ImageSpec destination{};
    std::string move{};
    /// This is the source's id, if the cutover has a claim there. The claim is newer than any list.
    std::optional<std::string> claimed{};
};
POOLSHIFT_FIELDS(GuardEntry, image, reason, destination, move, claimed)

struct GuardList {
    ClusterMap clusters{};
    std::vector<GuardEntry> entries{};
};
POOLSHIFT_FIELDS(GuardList, clusters, entries)

/// The guard's question to its agent, about a guest that is starting on an image in mid-cutover.
struct StartRequest {
    GuardEntry entry{};
    std::string domain{};
    /// The path of the layer that the definition has under the entry's image.
    std::optional<std::string> below{};
};
POOLSHIFT_FIELDS(StartRequest, entry, domain, below)

struct StartReply {
    bool allowed = false;
    /// This says why the start is refused. It is empty if the entry is reason enough.
    std::string reason{};
};
POOLSHIFT_FIELDS(StartReply, allowed, reason)

/// Formats the guard's file as one JSON object a line: the clusters first, then the entries. One
/// damaged line spoils no other, and the guard parses only lines that mention the guest's disks.
std::string format_guard_file(const GuardList& list);
/// Returns the entry that forbids this source, if there is one.
std::optional<GuardEntry> find_in_guard_file(std::string_view file, const DiskSource& source);

}  // namespace poolshift
