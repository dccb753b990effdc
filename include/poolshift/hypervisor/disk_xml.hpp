#pragma once

// Reading and changing the disks in libvirt's XML. No function here calls libvirt.

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "poolshift/model/hypervisor.hpp"

namespace poolshift::xml {

/// The XML of the libvirt storage pool of that name, if there is one.
using StoragePools = std::function<std::optional<std::string>(const std::string& name)>;

/// The name, UUID, run, manager and RBD disks of a <domain>. Its state is not in the XML. Whatever
/// else in it names an image counts as a disk.
Domain read_domain(std::string_view domain, Definition definition, const StoragePools& pools = {});
/// The RBD disks that a <domainsnapshot> would go back to.
std::vector<Disk> read_snapshot(std::string_view snapshot, const StoragePools& pools = {});
/// The <disk> element with that target, or nothing.
std::string disk_element(std::string_view domain, const std::string& target);
std::string disk_alias(std::string_view domain, const std::string& target);

/// Changes every layer of a disk that names the old image, and nothing else. Nothing if none does.
/// An overlay gives its place to the image below it. It takes a <domain> or a <domainsnapshot>.
std::optional<std::string> relocate(std::string_view domain, const Relocation& relocation);
/// Gives a disk the source that it has in `original`, a <disk> element. Nothing if it has that
/// already, is gone, or has been given an image other than `paths` or an overlay of ours.
std::optional<std::string> restore_source(std::string_view domain, std::string_view original,
                                          const std::vector<std::string>& paths);
/// Takes from libvirt's status file of that domain each <mirror> of a job that has ended, which
/// libvirt writes and cannot read. Nothing if there is none.
std::optional<std::string> without_ended_mirrors(std::string_view status, const std::string& uuid);
std::string source_path(std::string_view disk);

/// The <domainsnapshot> that puts existing qcow2 images on these disks and leaves the others.
std::string overlay_snapshot(std::string_view domain, const std::vector<NewOverlay>& overlays);
/// The destination of a block copy of `disk`.
std::string copy_destination(std::string_view disk, const Location& to);

}  // namespace poolshift::xml
