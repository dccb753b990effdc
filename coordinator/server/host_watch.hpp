#pragma once

#include "coordinator/fleet/members.hpp"
#include "coordinator/server/ceph_access.hpp"

namespace poolshift {

/// Asks for the inventories that are due, and has each host learn of its missed moves. Absent hosts
/// are asked from a separate thread, since each may take long.
void watch_hosts(Presence presence, Journal& journal, Members& members, const CephAccess& ceph);

}  // namespace poolshift
