#pragma once

#include <string>

#include "coordinator/server/leader.hpp"

namespace poolshift {

/// Returns Prometheus's text format. If `leader` is null, it says only that this is no leader.
std::string metrics_of(Leader* leader, Time now);

}  // namespace poolshift
