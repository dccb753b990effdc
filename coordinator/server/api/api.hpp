#pragma once

#include "coordinator/server/leader.hpp"
#include "poolshift/http/http.hpp"

namespace poolshift {

/// Serves the leader's routes of openapi.yaml. The caller must have refused removed peers.
http::Response serve_api(Leader& leader, const http::Request& request);

}  // namespace poolshift
