#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "coordinator/audit/auditor.hpp"
#include "coordinator/dispatcher.hpp"
#include "coordinator/fleet/members.hpp"
#include "coordinator/fleet/news.hpp"
#include "coordinator/fleet/upgrader.hpp"
#include "coordinator/move/planner.hpp"
#include "coordinator/webhook.hpp"
#include "poolshift/ceph/own_connections.hpp"
#include "poolshift/config/daemon.hpp"

namespace poolshift {

struct AuditSummary {
    Time at{};
    std::map<Severity, std::size_t> findings{};
};

/// What a coordinator does for as long as it leads. Its threads keep it alive, and end at their
/// next step once the journal is closed.
class Leader : public std::enable_shared_from_this<Leader> {
public:
    Leader(std::shared_ptr<Store> store, const Member& self, const Daemon& daemon, http::Tls& tls,
           ceph::OwnConnections& connections, Effects& effects);

    Journal& journal() { return journal_; }
    Members& members() { return members_; }
    Dispatcher& dispatcher() { return dispatcher_; }
    Upgrader& upgrader() { return upgrader_; }
    Webhook& webhook() { return webhook_; }
    std::shared_ptr<const Config> config() const { return daemon_.config(); }
    /// For reading only: it is in no move's record, so no successor would blocklist it.
    std::shared_ptr<Storage> reader() const;
    /// A connection of the caller's own, with the same caveat.
    std::unique_ptr<Storage> connect() const;
    /// Calls `use` with what planning needs.
    void plan(const std::function<void(const Planning&)>& use);

    /// Starts a worker for each move that is due one.
    void schedule();
    // Call these two about once a second, each from a thread that may block.
    void watch_pools();
    void housekeep();

    Route route(const MoveRequest& request);
    MoveRecord submit(const MoveRequest& request, const std::string& key, const Order& order);
    HeartbeatReply heartbeat(const Heartbeat& heartbeat, const Peer& peer);
    PurgeReport purge(bool dry_run);
    AuditReport audit(const AuditFilter& filter);
    std::optional<AuditSummary> audit_summary() const;
    RepairReport repair(const RepairRequest& request);
    MoveRecord recover(const std::string& id, const RecoverRequest& request, const Order& order);

private:
    void work(const std::string& id);
    Auditor auditor(Storage& storage);
    void summarise(const AuditReport& report);

    const Daemon& daemon_;
    ceph::OwnConnections& connections_;
    Effects& effects_;
    Clock& clock_ = real_clock();
    std::shared_ptr<Store> store_;
    Journal journal_;
    Members members_;
    Dispatcher dispatcher_{journal_, clock_};
    Upgrader upgrader_{journal_, members_, clock_};
    Webhook webhook_{journal_, clock_};
    News news_{journal_};
    Pacer pacer_;
    VersionCache parked_versions_;

    mutable std::mutex mutex_;
    std::shared_ptr<Storage> reader_;
    std::optional<AuditSummary> summary_;

    std::mutex mending_mutex_;
    std::shared_ptr<const Config> reader_config_;
    std::string names_checked_;
    Time audited_{};
    Time pruned_{};
};

}  // namespace poolshift
