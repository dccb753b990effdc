#pragma once

// These functions find the images that a domain names in other ways than as a network disk.

#include "lib/hypervisor/xml/document.hpp"
#include "poolshift/hypervisor/disk_xml.hpp"

namespace poolshift::xml {

/// Returns the images that a <source> may name. `/dev/rbd/POOL/NAME-part1` can be either of two.
std::vector<DiskSource> sources_in(pugi::xml_node source, const StoragePools& pools);
/// Returns a Disk for each thing outside the <disk> elements that names an image.
std::vector<Disk> other_users(pugi::xml_node domain, Definition definition);

}  // namespace poolshift::xml
