#include "coordinator/fleet/absence.hpp"

#include <fmt/core.h>
#include <rbd/features.h>

#include "poolshift/support/text.hpp"

namespace poolshift {
namespace {

Problem about(const std::string& host, std::string message) {
    return {
        code::host_unreachable, std::move(message),
        fmt::format("Start its agent and libvirtd. If the host is gone for good, run `poolshift "
                    "fleet remove {}`.",
                    shell_word(host))};
}

Problem may_hold(const HostReport& host) {
    return about(host.host, fmt::format("{} cannot be asked, and may hold the image: {}", host.host,
                                        host.failure.value().message));
}

std::optional<std::string_view> why_not_lockable(const Unattached& seen) {
    if ((seen.layout.features & RBD_FEATURE_EXCLUSIVE_LOCK) == 0) return "it has no exclusive lock";
    // Such a snapshot goes with its last clone, whose removal would wait for the lock for ever.
    if (seen.has_hidden_snapshots) return "a removed snapshot that has clones needs its lock";
    // Version 0.2 could neither purge a locked source nor undo its move.
    if (seen.level < 3) return "the fleet is not at level 3";
    return std::nullopt;
}

}  // namespace

std::optional<Problem> unreachable_host(const std::vector<HostReport>& hosts) {
    for (const auto& host : hosts) {
        if (host.failure) return may_hold(host);
    }
    return std::nullopt;
}

std::optional<Problem> unknown_host(const std::vector<HostReport>& hosts) {
    for (const auto& host : hosts) {
        if (host.failure && !host.last_seen) return may_hold(host);
    }
    return std::nullopt;
}

std::optional<Problem> awaited_host(const std::vector<HostReport>& hosts) {
    for (const auto& host : hosts) {
        if (const auto& seen = host.last_seen; host.failure && seen && !seen->disks.empty())
            return awaiting(host.host, seen->disks.front(), seen->at);
    }
    return unknown_host(hosts);
}

Problem awaiting(const std::string& host, const SeenDisk& disk, Time seen) {
    return about(host, fmt::format("{} cannot be asked, and its guest {} named {} when it was last "
                                   "seen, at {:.19}Z",
                                   host, disk.domain, disk.path, to_string(seen)));
}

std::vector<std::string> unasked_hosts(const std::vector<HostReport>& hosts) {
    std::vector<std::string> names;
    for (const auto& host : hosts) {
        if (host.failure) names.push_back(host.host);
    }
    return names;
}

std::optional<Problem> silent_guest(const ImageSpec& image, const Unattached& seen,
                                    const std::vector<HostReport>& hosts) {
    const auto absent = unasked_hosts(hosts);
    if (absent.empty()) return std::nullopt;
    if (const auto why = why_not_lockable(seen)) {
        return about(absent.front(),
                     fmt::format("{} cannot be asked, and a guest there that is cut off from Ceph "
                                 "could later write to {}, since {}",
                                 absent.front(), to_string(image), *why));
    }
    const auto& owners = seen.lock_owners;
    if (owners.empty()) return std::nullopt;
    return Problem{
        code::silent_lock_owner,
        fmt::format("{} is locked by {}, which may be a guest of {:.300}, cut off from Ceph",
                    to_string(image), join(owners), join(absent)),
        fmt::format("Bring that host back. If the client is dead, see `rbd lock ls {}`, and remove "
                    "its lock with `rbd lock rm`.",
                    shell_word(image.path()))};
}

}  // namespace poolshift
