#pragma once

#include "coordinator/server/leader.hpp"
#include "poolshift/http/http.hpp"

namespace poolshift {

/// The routes of openapi.yaml that the leader serves. The caller has refused removed peers.
http::Response serve_api(Leader& leader, const http::Request& request);

}  // namespace poolshift
