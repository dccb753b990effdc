#pragma once

#include "poolshift/model/effects.hpp"

namespace poolshift::agent {

/// Runs poolshift-agent, and returns its exit status.
int run(int argc, char** argv, Effects& effects);

}  // namespace poolshift::agent
