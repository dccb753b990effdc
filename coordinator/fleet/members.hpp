#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "coordinator/fleet/hosts.hpp"
#include "coordinator/fleet/recent_checks.hpp"
#include "coordinator/fleet/rounds.hpp"
#include "coordinator/fleet/sightings.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/records/fleet.hpp"
#include "poolshift/http/http.hpp"
#include "poolshift/model/storage_pools.hpp"

namespace poolshift {

/// Knows who the fleet's members are (from the journal) and when each was last heard from (in
/// memory), and calls the agents among them.
class Members : public Hosts {
public:
    Members(Journal& journal, std::string leader, http::Tls& tls, Clock& clock);

    /// Records the member if it is new. Throws if the peer speaks for another member, or an online
    /// member already has its name. Sets only `deploy` and `renew` in the reply.
    HeartbeatReply heard_from(const Heartbeat& heartbeat, const Peer& peer);
    /// Notes the authority of a user's certificate.
    void called_by(const Peer& user);
    AuthorityStatus authority_status(const trust::Authority& authority) const;
    /// Returns whether the programs that call at intervals have had the time to call this leader.
    bool knows_users() const { return clock_.now() - began_ > std::chrono::minutes(1); }
    /// Returns the time between heartbeats, which is longer in a large fleet.
    Millis interval() const;
    FleetStatus status() const;
    /// Throws if the name should not be removed.
    void check_removal(const std::string& name, bool force) const;
    /// Drops the member, or the user, and all that is known of it.
    void remove(const std::string& name, Time now);
    void set_maintenance(const std::string& host, bool wanted);
    void ask_to_deploy(const std::string& name);
    /// Returns the agents that have not reported their files to be at that generation's level.
    std::vector<std::string> not_rewritten_for(std::uint64_t generation) const;
    /// Returns, for each host that has a suspended guest, how long the suspension has lasted.
    std::map<std::string, Millis> suspensions() const;

    /// Returns whether an agent has said, since `time`, that it obeys a later leader.
    bool outranked_since(Time time) const { return outranked_.load() >= time; }

    std::vector<Member> due_for_inventory(Presence presence) const;
    HostReport ask(const Member& agent, const InventoryRequest& request);
    HostHealth health(const std::string& host);
    StoragePoolList storage_pools(const std::string& host);
    /// Throws unless the guard runs on the host. Its agent must be new enough to answer `stack`.
    void prove_guard(const std::string& host);
    std::vector<HostReport> inventory(const InventoryRequest& request) override;
    std::vector<Revocation> removed_hosts() override;
    void repoint(const std::string& host, const RepointRequest& request) override;
    void check_access(const std::string& host, const AccessRequest& request) override;
    std::optional<HostStack> stack(const std::string& host) override;
    CutoverStatus cutover(const std::string& host, const CutoverRequest& request) override;
    void wake() override;
    std::map<std::string, Problem> awaited_paths() override { return sightings_.awaited_paths(); }
    Inspection& recently() override { return recent_; }

private:
    struct Heard {
        Time at{};
        std::optional<Time> certificate_expires{};
        std::uint64_t rewritten_for = 0;
        Millis suspended{};
        std::optional<std::string> trusts{};
        bool deploy = false;
    };

    std::vector<HostReport> ask_all(const InventoryRequest& request);
    Heard heard(const std::string& name) const;
    bool online(const std::string& name) const;
    std::vector<Member> agents() const;
    Member member(const std::string& name) const;
    std::string call(const Member& agent, const std::string& route, std::string body,
                     Millis timeout);

    Journal& journal_;
    std::string leader_;
    http::Client client_;
    Clock& clock_;
    const Time began_ = clock_.now();
    mutable std::mutex mutex_;
    std::map<std::string, Heard> heard_;
    /// This maps each user to the issuer of their certificate.
    std::map<std::string, std::string> users_;
    Sightings sightings_{journal_.hosts, clock_};
    Rounds<std::vector<HostReport>> inventories_;
    Rounds<void> wakes_;
    RecentChecks recent_{*this, clock_};
    std::atomic<Time> outranked_{};
};

}  // namespace poolshift
