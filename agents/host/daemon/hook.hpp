// Writes and tests the script through which libvirt runs the guard.
#pragma once

#include "poolshift/config/config.hpp"

namespace poolshift::agent {

void write_hook(const AgentConfig& config);
bool has_hook(const AgentConfig& config);

/// Has libvirt start the probe domain. Throws unless the guard read this agent's file and refused
/// the start. No guest runs either way.
void prove_guard(const AgentConfig& config);

}  // namespace poolshift::agent
