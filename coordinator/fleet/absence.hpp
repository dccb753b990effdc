#pragma once

// What a host that cannot be asked means for a move. Its `last_seen` has only the move's images.

#include "poolshift/model/attachment.hpp"

namespace poolshift {

/// About the first host that cannot be asked.
std::optional<Problem> unreachable_host(const std::vector<HostReport>& hosts);
/// The same, among those of which nothing is known.
std::optional<Problem> unknown_host(const std::vector<HostReport>& hosts);
/// The same, among those that hold the move up: the unknown ones, and those last seen with a disk.
std::optional<Problem> awaited_host(const std::vector<HostReport>& hosts);
Problem awaiting(const std::string& host, const SeenDisk& disk, Time seen);
std::vector<std::string> unasked_hosts(const std::vector<HostReport>& hosts);

/// What is known of an image that no guest is seen to have open.
struct Unattached {
    Layout layout{};
    std::vector<std::string> lock_owners{};
    bool has_hidden_snapshots = false;
    int level = 0;
};

/// A guest that is cut off from Ceph has no watch. Its lock shows it once it has written. Before
/// that nothing does, so the image moves only if its retired source can be barred to that guest.
std::optional<Problem> silent_guest(const ImageSpec& image, const Unattached& seen,
                                    const std::vector<HostReport>& hosts);

}  // namespace poolshift
