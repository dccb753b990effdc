#pragma once

// The qcow2 overlay that stands on a disk during a precopy cutover, as QEMU's
// docs/interop/qcow2.txt describes the format. QEMU never compresses, encrypts or takes internal
// snapshots in it, so its tables are all that has to be read.

#include <cstdint>
#include <string>

#include "image.hpp"

namespace poolshift::ceph {

/// Returns the new image's id.
std::string create_overlay(const Pool& pool, const ImageSpec& spec, std::uint64_t disk_size);
OverlayState overlay_state(const Image& overlay, const Image& base);
void merge_overlay(const Image& overlay, const Image& base);

}  // namespace poolshift::ceph
