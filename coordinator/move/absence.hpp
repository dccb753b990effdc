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

/// A guest may have started on a host just before that was cut off from everything. Its watch has
/// then lapsed, and only its lock shows it. So an image that takes no lock needs every host.
std::optional<Problem> silent_guest(const ImageSpec& image, const Layout& layout,
                                    const std::vector<std::string>& owners,
                                    const std::vector<HostReport>& hosts);

}  // namespace poolshift
