#pragma once

#include <mutex>
#include <string>

#include "agents/host/cutovers.hpp"
#include "agents/host/guard_keeper.hpp"
#include "agents/host/throttles.hpp"

namespace poolshift::agent {

/// What one host does for the coordinator, apart from how the requests arrive.
class Agent {
public:
    Agent(const Host& host, Spawn spawn);

    /// Call first: settles the saved cutovers.
    void recover() { cutovers_.recover(); }
    /// Throws if a later leader has been heard from.
    void obey(Epoch epoch);
    void hear(const HeartbeatReply& reply);
    /// Call every few seconds.
    void tidy();
    void stop(Millis longest_wait);

    std::vector<Domain> inventory(const InventoryRequest& request) const;
    /// Throws unless a guest with these credentials can write to the pools.
    void check_access(const AccessRequest& request) const;
    void repoint(const RepointRequest& request) const;

    Cutovers& cutovers() { return cutovers_; }
    Throttles& throttles() { return throttles_; }
    const GuardKeeper& guard() const { return guard_; }

private:
    const Host& host_;
    std::mutex epoch_mutex_;
    Epoch epoch_ = 0;
    Epoch saved_epoch_ = 0;
    GuardKeeper guard_;
    Throttles throttles_;
    Cutovers cutovers_;
};

}  // namespace poolshift::agent
