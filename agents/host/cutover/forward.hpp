#pragma once

#include "agents/host/cutover/cutover.hpp"

namespace poolshift::agent {

/// Takes the cutover from whichever phase it is in through the pivots. It waits out what may pass.
/// On any other failure it notes the problem and stops where it is. It undoes nothing.
void go_forward(Cutover& cutover);

}  // namespace poolshift::agent
