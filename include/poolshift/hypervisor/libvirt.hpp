#pragma once

#include <memory>
#include <string>

#include "poolshift/model/hypervisor.hpp"
#include "poolshift/model/stack.hpp"
#include "poolshift/model/storage_pools.hpp"

namespace poolshift {

/// Connects when first used, and again after libvirtd has restarted. Threads may share the result.
///
/// A call waits for as long as libvirtd lives. A call that was given up on could still be carried
/// out afterwards, and suspend a guest that nobody would resume.
std::unique_ptr<Hypervisor> open_libvirt(std::string uri);

/// Returns the releases of libvirt and QEMU.
HostStack ask_libvirt_releases(const std::string& uri);
/// Returns both active and inactive pools.
StoragePoolList ask_storage_pools(const std::string& uri);
/// Tries to start a transient domain whose kernel does not exist, and returns libvirt's error.
/// Hooks run before QEMU misses the kernel.
std::string failure_to_start(const std::string& uri, const std::string& name);

}  // namespace poolshift
