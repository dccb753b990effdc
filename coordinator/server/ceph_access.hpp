#pragma once

#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/readers.hpp"
#include "poolshift/program/daemon.hpp"

namespace poolshift {

class Storage;

/// Makes the leader's own connections to Ceph. They are in no move's record, so no successor would
/// blocklist them.
class CephAccess {
public:
    explicit CephAccess(const Daemon& daemon) : daemon_(daemon) { reconnect(); }

    std::shared_ptr<ImageReader> shared() const;
    /// Opens a new connection for the caller alone.
    std::unique_ptr<Storage> connect() const;
    /// Replaces the shared connection.
    void reconnect();

private:
    const Daemon& daemon_;
    mutable std::mutex mutex_;
    std::shared_ptr<ImageReader> shared_;
};

}  // namespace poolshift
