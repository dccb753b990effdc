#pragma once

#include "agents/host/cutover/cutover.hpp"

namespace poolshift::agent {

/// Takes the cutover from its present phase through the pivots, and retries after failures that may
/// pass. On any other failure it notes the problem and stops. It undoes nothing.
void go_forward(Cutover& cutover);

}  // namespace poolshift::agent
