#pragma once

#include <memory>
#include <string>

#include "poolshift/model/hypervisor.hpp"

namespace poolshift {

/// Connects when first used, and again after libvirtd has restarted. Threads may share it.
///
/// A call waits for as long as libvirtd lives. A call that was given up on could still be
/// carried out afterwards, and suspend a guest that nobody would resume.
std::unique_ptr<Hypervisor> open_libvirt(std::string uri);

}  // namespace poolshift
