// The script through which libvirt runs the guard.
#pragma once

#include "poolshift/config/config.hpp"

namespace poolshift::agent {

void write_hook(const AgentConfig& config);
bool has_hook(const AgentConfig& config);

/// Has libvirt start a domain that the guard is to refuse. Throws unless the guard did, having read
/// this agent's file. No guest runs either way.
void prove_guard(const AgentConfig& config);

}  // namespace poolshift::agent
