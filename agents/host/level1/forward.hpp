#pragma once

#include "agents/host/level1/cutover.hpp"

namespace poolshift::agent::level1 {

/// Takes a new cutover to its commit point: the guest suspended, the source fenced, and a ready
/// block copy onto the published destination. On a failure it notes the problem and stops where
/// it is. Either way it undoes nothing; `end` does the rest.
void go_forward(Cutover& cutover);

}  // namespace poolshift::agent::level1
