#pragma once

#include "poolshift/config/config.hpp"
#include "poolshift/model/messages.hpp"

namespace poolshift::agent {

/// A FindLostGuest (host.hpp). A libvirtd that dies as a block job ends can leave a status file
/// that its successor cannot load. This mends that file, and has libvirtd restarted to read it.
std::optional<Problem> find_lost_guest(const AgentConfig& config, const std::string& uuid);

}  // namespace poolshift::agent
