#pragma once

#include <string>

#include "coordinator/server/leader.hpp"

namespace poolshift {

/// In Prometheus's text format. Without a leader, it says only that this coordinator does not lead.
std::string metrics_of(Leader* leader, Time now);

}  // namespace poolshift
