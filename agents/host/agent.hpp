#pragma once

#include <mutex>
#include <string>

#include "agents/host/cutover/cutovers.hpp"
#include "agents/host/guard_keeper.hpp"
#include "agents/host/seen.hpp"

namespace poolshift::agent {

/// What one host does for the coordinator, apart from how the requests arrive.
class Agent {
public:
    Agent(const Host& host, const Spawn& spawn);

    /// Call first: carries on with the saved cutovers.
    void recover();
    /// Throws if a later leader has been heard from.
    void accept_epoch(Epoch epoch);
    void take_reply(const HeartbeatReply& reply);
    std::vector<Revocation> revoked() const;
    /// Call every few seconds.
    void tidy();
    void stop(Millis longest_wait);

    std::vector<Domain> inventory(const InventoryRequest& request) const;
    /// Throws unless a guest with these credentials can write to the pools.
    void check_access(const AccessRequest& request) const;
    void repoint(const RepointRequest& request) const;
    HostHealth health() const;

    /// Starts the cutover if it is new, and reports on it. Can be repeated at any time.
    CutoverStatus cut_over(const CutoverRequest& request, Millis longest_wait);
    /// The guard's question. `reply` is called before anything is asked of libvirt.
    void on_start(const StartRequest& request, const std::function<void(const StartReply&)>& reply);

    struct HeldDisk {
        std::string move{};
        std::string domain{};
        std::optional<Time> suspended_at{};
    };
    /// Those of the cutovers that have not let go of their guest.
    std::vector<HeldDisk> held_disks();
    /// Whether one of those is of a kind that level 2 cannot hold.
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
