#pragma once

#include "coordinator/leader.hpp"
#include "poolshift/http/http.hpp"

namespace poolshift {

/// The routes of docs/api.md that the leader serves.
http::Response serve_api(Leader& leader, const std::string& own_name, const http::Request& request);

}  // namespace poolshift
