#pragma once

#include "agents/host/cutover.hpp"

namespace poolshift::agent {

/// Observes, decides (settle.hpp) and acts until the cutover has a saved outcome. It needs no
/// coordinator, and keeps trying while libvirt, Ceph or the agent's disk fails.
void settle(Cutover& cutover);

}  // namespace poolshift::agent
