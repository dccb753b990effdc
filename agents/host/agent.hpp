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
    std::vector<Revocation> revoked() const;
    /// Call every few seconds.
    void tidy();
    void stop(Millis longest_wait);

    std::vector<Domain> inventory(const InventoryRequest& request) const;
    /// Throws unless a guest with these credentials can write to the pools.
    void check_access(const AccessRequest& request) const;
    void repoint(const RepointRequest& request) const;
    HostHealth health() const;

    Cutovers& cutovers() { return cutovers_; }
    Throttles& throttles() { return throttles_; }
    const GuardKeeper& guard() const { return guard_; }

private:
    const Host& host_;
    mutable std::mutex epoch_mutex_;
    SeenEpoch seen_;
    SeenEpoch saved_;
    GuardKeeper guard_;
    Throttles throttles_;
    Cutovers cutovers_;
};

}  // namespace poolshift::agent
