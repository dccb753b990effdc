#pragma once

// A guest's QEMU as a process of this host. `folder` is where libvirt keeps its status and pid
// files.

#include <filesystem>

#include "agents/host/host.hpp"

namespace poolshift::agent {

/// Nothing if none runs. It is found from a container with process ids of its own too.
std::optional<QemuProcess> find_qemu(const std::filesystem::path& folder, const Domain& domain);

}  // namespace poolshift::agent
