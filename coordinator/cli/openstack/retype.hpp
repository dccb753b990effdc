#pragma once

#include "coordinator/cli/follow.hpp"

namespace poolshift::cli::openstack {

struct RetypeRequest {
    std::vector<std::string> volumes{};
    /// Every volume of this type is retyped too.
    std::string from_type{};
    /// This chooses the back end, if the new type has several.
    std::string backend{};
    /// This says how the volumes are to move. Its `type` is a Cinder volume type.
    BatchRequest batch{};
    bool dry_run = false;
    WaitOptions waiting{};
};

/// Starts a batch for Cinder's volumes, whose drivers make each retype when its copy is ready.
int retype(Session& session, const RetypeRequest& request);

/// Has `batch` select the server's ephemeral disks. Throws unless Nova would find them afterwards.
void choose_ephemeral_disks(Session& session, const std::string& server, BatchRequest& batch);

}  // namespace poolshift::cli::openstack
