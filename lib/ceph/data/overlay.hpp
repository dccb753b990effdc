#pragma once

// The overlay is the qcow2 image that takes a guest's writes during a precopy cutover.

#include <cstdint>
#include <string>

#include "lib/ceph/data/objects.hpp"
#include "lib/ceph/open_image.hpp"
#include "poolshift/model/storage/overlays.hpp"

namespace poolshift::ceph {

/// Returns the new image's id.
std::string create_overlay(const Pool& pool, const ImageSpec& spec, std::uint64_t disk_size,
                           const Versions& versions);
Versions versions_in(const Image& overlay);
bool holds_writes(const Image& overlay);
void merge_overlay(const Image& overlay, const OpenImage& base, const OnProgress& progress);

/// Returns the objects that QEMU may have written. An overlay has no object map to list them.
IndexSet overlay_objects(const Image& overlay);
/// Returns the objects that were in use at QEMU's last flush. Each later flush of a write changes
/// one of them, or adds to them.
IndexSet flushed_objects(const Image& overlay);
/// Returns the objects of the base over which the overlay holds anything.
IndexSet objects_below(const Image& overlay, const Image& base);
/// Removes an overlay without a request for every 4 MiB of its disk, which librbd would make.
void remove_overlay(const Pool& pool, const std::string& name);

}  // namespace poolshift::ceph
