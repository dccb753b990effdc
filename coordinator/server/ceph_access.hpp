#pragma once

#include "poolshift/ceph/own_connections.hpp"
#include "poolshift/model/storage/readers.hpp"
#include "poolshift/program/daemon.hpp"

namespace poolshift {

class Storage;

/// The leader's own connections. They are in no move's record, so no successor would blocklist
/// them.
class CephAccess {
public:
    CephAccess(const Daemon& daemon, ceph::OwnConnections& connections)
        : daemon_(daemon), connections_(connections) {
        reconnect();
    }

    std::shared_ptr<ImageReader> shared() const;
    /// One of the caller's own.
    std::unique_ptr<Storage> connect() const;
    /// The same, for a rescue. The next rescuer blocklists it.
    std::unique_ptr<Storage> connect_as_rescuer() const;
    /// Replaces the shared one.
    void reconnect();

private:
    const Daemon& daemon_;
    ceph::OwnConnections& connections_;
    mutable std::mutex mutex_;
    std::shared_ptr<ImageReader> shared_;
};

}  // namespace poolshift
