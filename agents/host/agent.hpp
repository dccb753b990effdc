#pragma once

#include <mutex>
#include <string>

#include "agents/host/cutover/cutovers.hpp"
#include "agents/host/guard_keeper.hpp"
#include "agents/host/seen.hpp"

namespace poolshift::agent {

/// Does one host's work for the coordinator. daemon/service.cpp brings it the requests.
class Agent {
public:
    Agent(const Host& host, const Spawn& spawn);

    /// Carries on with the saved cutovers. Call this first.
    void recover();
    /// Throws if a later leader has been heard from.
    void accept_epoch(Epoch epoch);
    void take_reply(const HeartbeatReply& reply);
    std::vector<Revocation> revoked() const;
    /// Repairs the guard's file. Call this every few seconds.
    void refresh_guard();
    void stop(Millis longest_wait);

    std::vector<Domain> inventory(const InventoryRequest& request) const;
    /// Throws unless a guest with these credentials can write to the pools.
    void check_access(const AccessRequest& request) const;
    void repoint(const RepointRequest& request) const;
    HostHealth health() const;

    /// Starts the cutover if it is new, and returns its status. The call can always be repeated.
    CutoverStatus cut_over(const CutoverRequest& request, Millis longest_wait);
    /// Tells the guard whether a guest may start. Calls `reply` before it asks anything of libvirt.
    void on_start(const StartRequest& request, const std::function<void(const StartReply&)>& reply);

    struct HeldDisk {
        std::string move{};
        std::string domain{};
        std::optional<Time> suspended_at{};
    };
    /// Returns the disks of the cutovers that have not ended.
    std::vector<HeldDisk> held_disks();
    /// Returns whether one of those cutovers cannot be stored at level 2.
    bool needs_level_3();

    const GuardKeeper& guard() const { return guard_; }

private:
    void follow_in_guard(const CutoverRecord& record);

    const Host& host_;
    mutable std::mutex epoch_mutex_;
    SeenEpoch seen_;
    SeenEpoch saved_;
    GuardKeeper guard_;
    Cutovers cutovers_;
};

}  // namespace poolshift::agent
