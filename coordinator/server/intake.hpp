#pragma once

#include "coordinator/journal/journal.hpp"
#include "coordinator/move/planner.hpp"
#include "coordinator/server/ceph_access.hpp"
#include "coordinator/server/dispatcher.hpp"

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
    Route route(const MoveRequest& asked) const;
    MoveRecord submit(const MoveRequest& asked, const std::string& key, const Order& order) const;
};

}  // namespace poolshift
