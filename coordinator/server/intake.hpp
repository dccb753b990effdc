#pragma once

#include "coordinator/batch/dispatcher.hpp"
#include "coordinator/journal/journal.hpp"
#include "coordinator/move/plan/planner.hpp"
#include "coordinator/server/ceph_access.hpp"

namespace poolshift {

/// Plans what users ask for, and takes single moves into the journal.
struct Intake {
    const Daemon& daemon;
    Journal& journal;
    Inspection& hosts;
    const CephAccess& ceph;
    const Dispatcher& dispatcher;

    /// Calls `use` with what planning needs.
    void plan(const std::function<void(const Planning&)>& use) const;
    ResolvedRequest resolved(const MoveRequest& asked) const;
    Route route(const ResolvedRequest& request) const;
    MoveRecord submit(const MoveRequest& asked, const std::string& key, const Order& order) const;
};

}  // namespace poolshift
