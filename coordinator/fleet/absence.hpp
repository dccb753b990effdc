#pragma once

// These rules say what an absent host means for a move. `last_seen` has only the move's images.

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// Names the first host that cannot be asked.
std::optional<Problem> unreachable_host(const std::vector<HostReport>& hosts);
/// Names the first host that cannot be asked, and of which nothing is known.
std::optional<Problem> unknown_host(const std::vector<HostReport>& hosts);
/// Names the first absent host that holds the move up: it is unknown, or was last seen with a disk.
std::optional<Problem> awaited_host(const std::vector<HostReport>& hosts);
Problem awaiting(const std::string& host, const SeenDisk& disk, Time seen);
std::vector<std::string> unasked_hosts(const std::vector<HostReport>& hosts);

/// These are the facts about an image that no guest is seen to have open.
struct Unattached {
    Layout layout{};
    std::vector<std::string> lock_owners{};
    bool has_hidden_snapshots = false;
    int level = 0;
};

/// A guest that is cut off from Ceph has no watch, and holds the lock only once it has written.
/// Until then nothing shows the guest, so the image moves only if its retired source can be locked
/// against it.
std::optional<Problem> silent_guest(const ImageSpec& image, const Unattached& seen,
                                    const std::vector<HostReport>& hosts);

}  // namespace poolshift
