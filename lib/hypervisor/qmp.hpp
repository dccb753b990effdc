#pragma once

// These functions ask QEMU itself, when libvirt's view of a disk is in doubt.

#include <functional>
#include <string>
#include <vector>

#include "poolshift/model/attachment.hpp"

namespace poolshift::qmp {

/// Sends one command and returns QEMU's reply.
using Send = std::function<std::string(const std::string&)>;

/// Returns the image at the top of the chain of the device with this libvirt alias.
DiskSource top_image(const Send& send, const std::string& alias);
void end_forgotten_jobs(const Send& send, const std::string& target,
                        const std::function<bool()>& libvirt_has_job);
void close_unused_images(const Send& send, const std::vector<std::string>& paths);

}  // namespace poolshift::qmp
