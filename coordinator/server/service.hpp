#pragma once

#include "poolshift/model/effects.hpp"

namespace poolshift::coordinator {

/// Runs the program poolshift-coordinator.
int run(int argc, char** argv, Effects& effects);

}  // namespace poolshift::coordinator
