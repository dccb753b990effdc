#pragma once

#include <memory>
#include <string>

#include "poolshift/model/hypervisor.hpp"
#include "poolshift/model/stack.hpp"
#include "poolshift/model/storage_pools.hpp"

namespace poolshift {

/// Connects when first used, and again after libvirtd has restarted. Threads may share it.
///
/// A call waits for as long as libvirtd lives. A call that was given up on could still be
/// carried out afterwards, and suspend a guest that nobody would resume.
std::unique_ptr<Hypervisor> open_libvirt(std::string uri);

/// Its own and QEMU's.
HostStack ask_libvirt_releases(const std::string& uri);
/// Active or not.
StoragePoolList ask_storage_pools(const std::string& uri);
/// libvirt's error for a transient domain of that name, whose kernel does not exist. Hooks run
/// before QEMU finds that out.
std::string failure_to_start(const std::string& uri, const std::string& name);

}  // namespace poolshift
