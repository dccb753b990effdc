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
    /// The source's id, if the cutover has a claim there (claim.hpp). That is newer than any list.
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
};
POOLSHIFT_FIELDS(StartRequest, entry, domain)

struct StartReply {
    bool allowed = false;
    /// Why not. Empty if the entry says it all.
    std::string reason{};
};
POOLSHIFT_FIELDS(StartReply, allowed, reason)

/// The guard's file: the clusters on the first line, then an entry a line, each a JSON object.
/// One damaged line spoils no other, and the hook parses only lines that mention its disks.
std::string format_guard_file(const GuardList& list);
/// The entry that forbids this source, if one does.
std::optional<GuardEntry> find_in_guard_file(std::string_view file, const DiskSource& source);

}  // namespace poolshift
