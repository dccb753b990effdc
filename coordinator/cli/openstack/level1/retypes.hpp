#pragma once

#include "coordinator/cli/openstack/retype.hpp"

namespace poolshift::cli::openstack::level1 {

/// Asks Cinder for the retypes, a few at a time, and follows the moves that its drivers make.
int retype(Session& session, const RetypeRequest& request);

}  // namespace poolshift::cli::openstack::level1
