#pragma once

#include "poolshift/config/config.hpp"
#include "poolshift/model/messages.hpp"

namespace poolshift::agent {

/// Implements `FindLostGuest` (host.hpp). A libvirtd that dies as a block job ends can leave a
/// status file that its successor cannot load. This mends the file, and has libvirtd restarted.
/// libvirt 9.0 does that, and no release is known to have mended it.
std::optional<Problem> find_lost_guest(const AgentConfig& config, const std::string& uuid);

}  // namespace poolshift::agent
