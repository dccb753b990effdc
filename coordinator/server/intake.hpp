#pragma once

#include "coordinator/batch/dispatcher.hpp"
#include "coordinator/fleet/workflows.hpp"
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
    Workflows& workflows;

    /// Calls `use` with what planning needs.
    void plan(const std::function<void(const Planning&)>& use) const;
    ResolvedRequest resolved(const MoveRequest& asked) const;
    Route route(const ResolvedRequest& request) const;
    /// Returns the move that has done what is asked, or is doing it.
    std::optional<MoveRecord> earlier(const MoveRequest& asked) const;
    MoveRecord submit(const MoveRequest& asked, const std::string& key, const Order& order) const;
};

}  // namespace poolshift
