#pragma once

#include "coordinator/fleet/heartbeats.hpp"
#include "coordinator/fleet/issuer.hpp"
#include "coordinator/fleet/upgrader.hpp"
#include "coordinator/fleet/workflows.hpp"
#include "coordinator/server/housekeeper.hpp"
#include "coordinator/server/intake.hpp"
#include "coordinator/server/webhook.hpp"
#include "coordinator/server/workers.hpp"

namespace poolshift {

/// Holds the parts that a coordinator has for as long as it leads. Their threads keep the Leader
/// alive, and end at their next step once the journal is closed.
struct Leader : std::enable_shared_from_this<Leader> {
    Leader(std::shared_ptr<Store> opened, PoolSpec pool, const Member& self, const Daemon& program,
           http::Tls& tls, Effects& observer)
        : daemon(program),
          effects(observer),
          store(std::move(opened)),
          journal_pool(std::move(pool)),
          journal(*store, self),
          members(journal, self.name, tls, real_clock()),
          ceph(daemon),
          workers(daemon, journal, dispatcher, members, effects) {}

    std::shared_ptr<const Config> config() const { return daemon.config(); }
    void schedule() { workers.start_due(shared_from_this()); }

    const Daemon& daemon;
    Effects& effects;
    std::shared_ptr<Store> store;
    const PoolSpec journal_pool;
    Journal journal;
    Issuer issuer{journal.fleet, daemon.own().identity};
    Members members;
    CephAccess ceph;
    Dispatcher dispatcher{journal, real_clock()};
    Workflows workflows{real_clock().now()};
    Intake intake{daemon, journal, members, ceph, dispatcher, workflows};
    Workers workers;

    Heartbeats heartbeats{journal};
    Upgrader upgrader{journal, members, real_clock()};
    Webhook webhook{journal.notices, real_clock()};
    Audits audits{journal, members, ceph};
    Housekeeper housekeeper{daemon, journal, ceph};
};

}  // namespace poolshift
