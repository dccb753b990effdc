#pragma once

// What a request for a move means, without a look at Ceph or the hosts.

#include "coordinator/records/job.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift {

/// The named type, or else what the types say of the pool's credentials.
VolumeType type_of(const MoveRequest& request, const VolumeTypes& types);
/// Where the request asks the image to go. Throws if the request itself is wrong.
ImageSpec destination_of(const MoveRequest& request, const VolumeTypes& types);
Error there_already(const ImageSpec& image);

void check_bandwidth(std::uint64_t bandwidth);

}  // namespace poolshift
