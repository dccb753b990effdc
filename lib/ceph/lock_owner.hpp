#pragma once

#include <functional>
#include <string>

#include "lib/ceph/open_image.hpp"

namespace poolshift::ceph {

/// Runs an operation that librbd hands to the owner of the image's exclusive lock, such as a
/// snapshot, without ever taking that lock from a guest.
///
/// If the owner does not answer, librbd keeps trying until the owner's watch lapses after 30 s of
/// silence. It then breaks the lock, although QEMU may only be stalled. So the owner must answer
/// first, and if the operation still hangs, this client blocklists itself before that time is up.
void through_lock_owner(const Pool& pool, const std::string& id, StaleLock stale,
                        const std::function<void(const OpenImage&)>& operation);

}  // namespace poolshift::ceph
