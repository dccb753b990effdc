#pragma once

#include <list>
#include <mutex>

#include "poolshift/ceph/ceph.hpp"
#include "poolshift/model/storage/storage.hpp"

namespace poolshift {

/// Hands the connections of a move that has completed on to the next move. Each is used by one
/// move at a time, and is in that move's record before it is, so a successor can still fence it.
class SpareConnections {
public:
    /// The configuration that a connection was made with.
    using Settings = std::shared_ptr<const Config>;

    /// What one worker opens its storages through.
    class Lender {
    public:
        /// A connection keeps the capabilities that it was made with, so it serves only moves
        /// between the same pools.
        Lender(SpareConnections& spares, std::vector<PoolSpec> pools)
            : spares_(spares), pools_(std::move(pools)) {}

        std::unique_ptr<Storage> open(const Settings& settings, OnConnect on_connect);
        /// The last that was opened, if no request of it can still be on its way.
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

    /// Closes those that no move has taken for a few seconds.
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
