#pragma once

// Finds a guest's QEMU among this host's processes. libvirt keeps its status and pid files in
// `folder`.

#include <filesystem>

#include "agents/host/host.hpp"

namespace poolshift::agent {

/// Returns nothing if no QEMU runs. This works from a container with its own process ids too.
std::optional<QemuProcess> find_qemu(const std::filesystem::path& folder, const Domain& domain);

}  // namespace poolshift::agent
