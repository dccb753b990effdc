#pragma once

// These functions check and complete a move's request, without asking Ceph or the hosts.

#include "coordinator/records/job.hpp"
#include "poolshift/config/config.hpp"

namespace poolshift {

/// This is a valid request, with what its volume type adds.
struct ResolvedRequest {
    MoveRequest asked{};
    ImageSpec destination{};
    /// If this is empty, the destination pool's own settings decide.
    std::string data_pool{};
    /// Without these, each disk keeps its own credentials.
    std::optional<Credentials> credentials{};
};

/// Throws if the request itself is wrong.
ResolvedRequest resolve(const MoveRequest& request, const Config& config);
Error there_already(const ImageSpec& image);

void check_bandwidth(std::uint64_t bandwidth);
/// Zero is no limit.
std::uint64_t lower_limit(std::uint64_t one, std::uint64_t other);

}  // namespace poolshift
