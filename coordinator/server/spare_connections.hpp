#pragma once

#include <list>
#include <mutex>

#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// Hands a completed move's connections on to the next move. A connection serves one move at a
/// time, and is in that move's record before use, so a new leader can still blocklist it.
class SpareConnections {
public:
    /// This is the configuration that a connection was made with.
    using Settings = std::shared_ptr<const Config>;

    /// Each worker opens its connections through a lender of its own.
    class Lender {
    public:
        /// A connection keeps the capabilities that it was made with, so it serves only moves
        /// between the same pools.
        Lender(SpareConnections& spares, std::vector<PoolSpec> pools)
            : spares_(spares), pools_(std::move(pools)) {}

        std::unique_ptr<Storage> open(const Settings& settings, OnConnect on_connect);
        /// Takes back the storage that was opened last. It must have no request in flight.
        void give_back(std::unique_ptr<Storage> storage);

    private:
        friend SpareConnections;
        struct Use {
            Settings settings{};
            std::vector<PoolSpec> pools{};
            std::vector<CephClient> clients{};
            OnConnect on_connect{};
        };

        SpareConnections& spares_;
        std::vector<PoolSpec> pools_;
        std::shared_ptr<Use> use_;
    };

    /// Closes the connections that no move has taken for a few seconds.
    void close_idle();

private:
    struct Spare {
        std::unique_ptr<Storage> storage{};
        std::shared_ptr<Lender::Use> use{};
        Time since{};
    };

    std::mutex mutex_;
    std::list<Spare> newest_first_;
};

}  // namespace poolshift
