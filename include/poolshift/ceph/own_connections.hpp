#pragma once

#include <filesystem>
#include <map>
#include <mutex>

#include "poolshift/ceph/ceph.hpp"

namespace poolshift::ceph {

/// The connections through which a daemon writes, in this run and in earlier ones.
///
/// Whoever takes over its work blocklists them for a long time, since it cannot tell a dead daemon
/// from a stalled one. Only the daemon itself knows that they are closed. So it makes short entries
/// for them, and removes those that others have made. For any number of threads, in the process
/// that holds the daemon's port.
class OwnConnections {
public:
    explicit OwnConnections(const DaemonConfig& daemon);

    /// Notes the connections of those storages that have an `on_connect`.
    std::unique_ptr<Storage> open_storage(Clusters clusters, OnConnect on_connect);
    /// Those of a QEMU that has ended on this host.
    void note_closed(const std::vector<CephClient>& clients);
    /// Call it every few seconds. It asks Ceph less and less often after a connection has closed.
    void lift_blocklistings(const Clusters& clusters);

private:
    struct Noted {
        CephClient client{};
        Time opened{};
        std::weak_ptr<void> in_use{};
        /// When it was first seen to be.
        std::optional<Time> closed{};
    };

    static std::string line_of(const Noted& noted);
    void note(const CephClient& client, std::weak_ptr<void> in_use);
    bool is_closed(const CephClient& client);
    /// Those that have been closed for a while. Nothing unless a look is due.
    std::map<std::string, std::vector<std::string>> closed_by_cluster(Time now);

    const std::filesystem::path file_;
    std::mutex mutex_;
    std::vector<Noted> noted_;
    Time last_closed_{};
    Time looked_{};
    bool warned_ = false;
};

}  // namespace poolshift::ceph
