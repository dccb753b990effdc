#pragma once

#include "coordinator/cli/session.hpp"

namespace poolshift::cli::openstack {

struct RetypeRequest {
    std::vector<std::string> volumes{};
    /// Adds every volume of this type.
    std::string from_type{};
    std::string type{};
    bool dry_run = false;
    Time deadline = Time::max();
};

bool is_volume_id(std::string_view text);

/// Asks Cinder for the retypes, a few at a time, and follows the moves that its drivers make.
int retype(Session& session, const RetypeRequest& request);

}  // namespace poolshift::cli::openstack
