#pragma once

// These rules say what an identity of the role `workflow` may do. They do no I/O, and each throws
// `forbidden`. An admin or an operator may do all of it.
//
// A workflow is called SERVICE or SERVICE@HOST. It owns the jobs that it has asked for, and the
// hand-overs whose owner is its service. It has a part in a hand-over that names it or its service
// as a party. `nova@AGENT` is a compute host: it owns nothing, and speaks for the servers on that
// agent's host.

#include <functional>

#include "coordinator/records/job.hpp"

namespace poolshift {

struct Caller {
    Peer peer;
    /// Asks the hosts which of their guests name the move's images.
    std::function<std::vector<HostReport>()> inventory;
};

void require_may_start(const Peer& peer);
/// The first of `orders` is the one that made the job.
void require_owner(const Peer& peer, const std::string& job, const std::vector<Order>& orders,
                   const std::optional<HandOver>& hand_over);
/// The owner and the parties may steer a move.
void require_part(const Caller& caller, const Job& job);
/// Only the owner may name parties. Each party gives its own stance.
void require_may_answer(const Caller& caller, const Job& job, const Answer& answer);
void require_may_announce(const Peer& peer, const Workflow& workflow,
                          const std::vector<Member>& members);

}  // namespace poolshift
