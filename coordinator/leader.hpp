#pragma once

#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "coordinator/audit/auditor.hpp"
#include "coordinator/members.hpp"
#include "coordinator/move/mover.hpp"

namespace poolshift {

/// What a coordinator does for as long as it leads. Its threads keep it alive, and end at their
/// next step once the journal is closed.
class Leader : public std::enable_shared_from_this<Leader> {
public:
    Leader(std::shared_ptr<Store> store, const Member& self, const Config& config,
           Effects& effects);

    Journal& journal() { return journal_; }
    Members& members() { return members_; }

    /// Starts a worker for each move that is due one.
    void schedule();
    /// Call about once a second, from a thread that may block.
    void housekeep();

    Plan plan(const MoveRequest& request);
    MoveRecord submit(const MoveRequest& request, const std::string& key);
    MoveRecord command(const std::string& id, void (*change)(MoveRecord&, Time));
    HeartbeatReply heartbeat(const Heartbeat& heartbeat);
    PurgeReport purge(bool dry_run);
    AuditReport audit(const AuditFilter& filter);
    RepairReport repair(const RepairRequest& request);

private:
    Route route(const MoveRequest& request);
    void work(const std::string& id);
    Auditor auditor(Storage& storage);

    std::shared_ptr<Store> store_;
    Journal journal_;
    Members members_;
    Fleet fleet_;
    /// For reading only: it is in no move's record, so no successor would blocklist it.
    /// Housekeeping replaces it under the news' mutex.
    std::unique_ptr<Storage> reader_;

    std::mutex workers_mutex_;
    std::set<std::string> working_;

    std::mutex news_mutex_;
    std::optional<std::uint64_t> news_generation_;
    HeartbeatReply news_;

    std::mutex mending_mutex_;
    std::string names_checked_;
    Time audited_{};
};

}  // namespace poolshift
