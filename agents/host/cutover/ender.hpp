#pragma once

#include "agents/host/cutover/cutover.hpp"

namespace poolshift::agent {

/// Observes, decides (ending.hpp) and acts until every disk has a saved outcome. It needs no
/// coordinator, and keeps trying while libvirt, Ceph or the agent's disk fails.
void end(Cutover& cutover);

}  // namespace poolshift::agent
