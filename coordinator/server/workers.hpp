#pragma once

#include "coordinator/batch/dispatcher.hpp"
#include "coordinator/fleet/hosts.hpp"
#include "coordinator/move/act/pacer.hpp"
#include "coordinator/server/spare_connections.hpp"
#include "poolshift/model/effects.hpp"
#include "poolshift/program/daemon.hpp"

namespace poolshift {

/// Runs each move that is due on a thread of its own, until the move is at rest or parked.
class Workers {
public:
    Workers(const Daemon& daemon, Journal& journal, Dispatcher& dispatcher, Hosts& hosts,
            Effects& effects)
        : daemon_(daemon),
          journal_(journal),
          dispatcher_(dispatcher),
          hosts_(hosts),
          effects_(effects) {}

    /// The threads keep `owner` alive.
    void start_due(const std::shared_ptr<void>& owner);
    void close_idle_connections() { connections_.close_idle(); }

private:
    void work(const std::string& id, const std::shared_ptr<void>& owner);

    const Daemon& daemon_;
    Journal& journal_;
    Dispatcher& dispatcher_;
    Hosts& hosts_;
    SpareConnections connections_;
    Effects& effects_;
    Pacer pacer_;
};

}  // namespace poolshift
