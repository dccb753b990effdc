#pragma once

// Handles a guest that starts on an image in mid-cutover, after a hard reboot or on another host.

#include "agents/host/host.hpp"

namespace poolshift::agent {

/// Ends the cutover if its QEMU is gone, and says whether the image then has every write. libvirt
/// is waiting for the answer, so this never calls libvirt, and puts such work into `afterwards`.
/// `source` is the source of the entry's move. `own` are this host's cutovers that have not ended.
StartReply admit_start(const Host& host, const StartRequest& request, const ImageSpec& source,
                       const std::vector<CutoverRequest>& own,
                       std::optional<RepointRequest>& afterwards);

}  // namespace poolshift::agent
