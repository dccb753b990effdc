#pragma once

#include "agents/host/host.hpp"

namespace poolshift::agent {

/// Logs in as the agent and as the guest would, from this host, and throws unless both may use the
/// pools. With no pools, the agent only logs in to every cluster.
void require_access(Hypervisor& hypervisor, Storage& storage, const AccessRequest& request);

}  // namespace poolshift::agent
