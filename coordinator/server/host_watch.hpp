#pragma once

#include "coordinator/fleet/members.hpp"
#include "coordinator/server/ceph_access.hpp"

namespace poolshift {

/// Asks the hosts that are due for their inventories, and has each learn of the moves that it has
/// missed. Those that did not answer last time have a thread of their own, since each may take
/// long.
void watch_hosts(Presence presence, Journal& journal, Members& members, const CephAccess& ceph);

}  // namespace poolshift
