#pragma once

// These functions read and change the disks in libvirt's XML. None calls libvirt.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/hypervisor.hpp"

namespace poolshift::xml {

/// Returns the XML of the libvirt storage pool of that name, if there is one.
using StoragePools = std::function<std::optional<std::string>(const std::string& name)>;

/// Reads the name, UUID, run, manager and RBD disks of a <domain>. The domain's state is not in the
/// XML. Anything else in the XML that names an image counts as a disk.
Domain read_domain(std::string_view domain, Definition definition, const StoragePools& pools = {});
/// Returns the RBD disks that a <domainsnapshot> would go back to.
std::vector<Disk> read_snapshot(std::string_view snapshot, const StoragePools& pools = {});
/// Returns the <disk> element with that target, or an empty string.
std::string disk_element(std::string_view domain, const std::string& target);
std::string disk_alias(std::string_view domain, const std::string& target);
/// Returns the targets of the disks, on RBD or not, that have a backing image.
std::vector<std::string> layered_disks(std::string_view domain);

/// Changes only the disk layers that name the old image, in a <domain> or a <domainsnapshot>.
/// Returns nothing if no layer names it. An overlay gives its place to the image below it.
std::optional<std::string> relocate(std::string_view domain, const Relocation& relocation);
/// Gives a disk the source that it has in `original`, a <disk> element. Returns nothing if the disk
/// has that source already, is gone, or names an image that is neither in `paths` nor a move's.
std::optional<std::string> restore_source(std::string_view domain, std::string_view original,
                                          const std::vector<std::string>& paths);
/// Removes the <mirror> of each ended job from the domain's status file, because libvirt writes
/// such elements and cannot read them. Returns nothing if there is none.
std::optional<std::string> without_ended_mirrors(std::string_view status, const std::string& uuid);
std::string source_path(std::string_view disk);

/// Returns a <domainsnapshot> that puts existing qcow2 images on these disks, and on no others.
std::string overlay_snapshot(std::string_view domain, const std::vector<NewOverlay>& overlays);
/// Returns the XML for the destination of a block copy of `disk`.
std::string copy_destination(std::string_view disk, const Location& to, bool same_cluster = false);

}  // namespace poolshift::xml
