#pragma once

#include <filesystem>
#include <map>
#include <mutex>

#include "poolshift/ceph/ceph.hpp"

namespace poolshift::ceph {

/// The connections through which a daemon writes, in this run and in earlier ones.
///
/// Whoever takes over its work blocklists them for a long time, since it cannot tell a dead daemon
/// from a stalled one. Only the daemon itself knows that they are closed, so it cuts that time
/// short. For any number of threads, in the process that holds the daemon's port.
class OwnConnections {
public:
    explicit OwnConnections(const DaemonConfig& daemon);

    /// Notes the connections of those storages that have an `on_connect`.
    std::unique_ptr<Storage> open_storage(Clusters clusters, OnConnect on_connect);
    /// Call it every few seconds. It asks Ceph less and less often after a connection has closed.
    void shorten_fences(const Clusters& clusters);

private:
    struct Noted {
        CephClient client{};
        Time opened{};
        std::weak_ptr<void> in_use{};
    };

    static std::string line_of(const Noted& noted);
    /// Nothing unless a look is due.
    std::map<std::string, std::vector<std::string>> closed_by_cluster(Time now);

    const std::filesystem::path file_;
    std::mutex mutex_;
    std::vector<Noted> noted_;
    std::size_t closed_ = 0;
    Time last_closed_{};
    Time looked_{};
    /// The end of each entry that is short already, as Ceph prints it.
    std::map<std::string, std::string> shortened_;
};

}  // namespace poolshift::ceph
