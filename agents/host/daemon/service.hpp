#pragma once

#include "poolshift/model/effects.hpp"

namespace poolshift::agent {

/// The whole of poolshift-agent.
int run(int argc, char** argv, Effects& effects);

}  // namespace poolshift::agent
