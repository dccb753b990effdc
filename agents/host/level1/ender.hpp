#pragma once

#include "agents/host/level1/cutover.hpp"

namespace poolshift::agent::level1 {

/// Observes, decides (ending.hpp) and acts until the cutover has a saved outcome. It needs no
/// coordinator, and keeps trying while libvirt, Ceph or the agent's disk fails.
void end(Cutover& cutover);

}  // namespace poolshift::agent::level1
