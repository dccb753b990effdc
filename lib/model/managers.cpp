#include "poolshift/model/managers.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace poolshift {
namespace {

#define NUMBER "+([0-9])"
#define FOUR "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define UUID FOUR FOUR "-" FOUR "-" FOUR "-" FOUR "-" FOUR FOUR FOUR

constexpr Manager all[]{
    {.name = nova,
     .xml_namespace = "http://openstack.org/xmlns/libvirt/nova/",
     .images = UUID "_disk?(.*)",
     .needs = "Nova's images_rbd_pool, or the connection info of the volume's attachment, must "
              "name the new pool.",
     .of_openstack = true},
    {.name = cinder,
     .images = "volume-" UUID,
     .needs = "The volume's host in Cinder must be the back end of the new pool.",
     .of_openstack = true},
    {.name = glance,
     .images = UUID,
     .needs = "Glance's location of the image, or the volume's primary storage in CloudStack, must "
              "name the new pool.",
     .of_openstack = true},
    {.name = "CloudStack",
     .xml_namespace = "http://cloudstack.apache.org/instance",
     .sysinfo = "CloudStack",
     .domains = "[irsv]-" NUMBER "?(-" NUMBER ")-VM",
     .needs = "The volume's pool_id in CloudStack's database must be that of a primary storage on "
              "the new pool."},
    {.name = "OpenNebula",
     .xml_namespace = "http://opennebula.org/xmlns/libvirt/",
     .domains = "one-" NUMBER,
     .images = "one-?(sys-)" NUMBER "*(-" NUMBER ")",
     .needs = "The image's SOURCE and datastore in OpenNebula, and the VM's DISK, must name the "
              "new pool."},
    {.name = "oVirt",
     .xml_namespace = "http://ovirt.org/vm/",
     .needs = "The disk must belong to a storage domain on the new pool in oVirt's engine."},
    {.name = "KubeVirt",
     .xml_namespace = "http://kubevirt.io",
     .needs = "The disk's PersistentVolume must name the new pool."},
    {.name = "ceph-csi",
     .images = "csi-@(vol|snap)-*",
     .needs = "The PersistentVolume, and ceph-csi's own records in the pool, must name the new "
              "pool."},
    {.name = "Proxmox",
     .images = "@(vm|base)-" NUMBER "-@(disk-" NUMBER "|cloudinit|state-*)",
     .needs = "The guest's configuration in Proxmox must name a storage on the new pool."},
    {.name = "Incus",
     .images = "@(container|virtual-machine)_*",
     .needs = "The volume must belong to a storage pool on the new pool in Incus's database."},
};

#undef NUMBER
#undef FOUR
#undef UUID

/// Stands for a manager that only the agent of a later release knows.
constexpr Manager unlisted{.name = "its manager",
                           .needs = "That manager's record of the disk must name the new pool."};

template <class Test>
const Manager* first(const Test& test) {
    const auto* found = std::ranges::find_if(all, test);
    return found == std::end(all) ? nullptr : found;
}

bool matches(const char* pattern, const std::string& name) {
    // An extended pattern takes time and stack in proportion to the length of the name.
    constexpr std::size_t longest = 255;
    return !name.empty() && name.size() <= longest &&
           fnmatch(pattern, name.c_str(), FNM_EXTMATCH) == 0;
}

}  // namespace

std::span<const Manager> managers() { return all; }

const Manager* manager_of(const Domain& domain) {
    const auto marked = domain.managed_by_nova ? std::string(nova) : domain.manager.value_or("");
    if (marked.empty())
        return first([&](const Manager& one) { return matches(one.domains, domain.name); });
    const auto* known = first([&](const Manager& one) { return one.name == marked; });
    return known == nullptr ? &unlisted : known;
}

const Manager* manager_of(const ImageSpec& image) {
    return first([&](const Manager& one) { return matches(one.images, image.name); });
}

}  // namespace poolshift
