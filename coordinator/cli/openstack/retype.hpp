#pragma once

#include "coordinator/cli/follow.hpp"

namespace poolshift::cli::openstack {

struct RetypeRequest {
    std::vector<std::string> volumes{};
    /// Adds every volume of this type.
    std::string from_type{};
    /// Where the type has several.
    std::string backend{};
    /// How they are to move. Its `type` is Cinder's.
    BatchRequest batch{};
    bool dry_run = false;
    WaitOptions waiting{};
};

/// Starts a batch for Cinder's volumes, whose drivers make each retype when its copy is ready.
int retype(Session& session, const RetypeRequest& request);

/// Makes `batch` one of the server's ephemeral disks, if Nova would find them where they go.
void choose_ephemeral_disks(Session& session, const std::string& server, BatchRequest& batch);

}  // namespace poolshift::cli::openstack
