"""Users of an image that are easy to miss, and the programs that keep their own record of it."""
import uuid

import libvirt
import pytest

from harness.guest import disk_xml
from scene import assert_proved, fast, gaps

QEMU = "xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'"


def naming(way, image, request):
    """A disk, and what else the domain gets."""
    target = "<target dev='vda' bus='virtio'/>"
    if way == "device":
        return f"<disk type='block'><source dev='/dev/rbd/{image}'/>{target}</disk>", ""
    if way == "storage pool":
        pool = request.getfixturevalue("storage_pool")
        return f"<disk type='volume'><source pool='{pool}' volume='{image.split('/')[1]}'/>{target}</disk>", ""
    return "", f"""<qemu:commandline {QEMU}><qemu:arg value='-drive'/>
        <qemu:arg value='file=rbd:{image},if=virtio'/></qemu:commandline>"""


@pytest.mark.parametrize("way", ["device", "storage pool", "command line"])
def test_an_indirect_name_is_known_to_the_move_the_audit_and_the_guard(lab, guests, image, refused, request, way):
    disk, extra = naming(way, image, request)
    guest = guests(disk, extra=extra).define()
    assert way in refused("indirect-disk")
    assert lab.findings("--domain", guest.name) == {}

    guest.remove()
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    guest.define()
    assert list(lab.findings("--domain", guest.name)) == ["retired-image"]
    assert lab.poolshift("repair", image, "--yes", status=1)["repairs"][0]["outcome"] == "refused"
    inactive = way == "storage pool" and not guest.connection().listStoragePools()
    with pytest.raises(libvirt.libvirtError, match="is not active" if inactive else f"moved to {fast(image)}"):
        guest.start_paused()


def test_a_name_with_qemus_options_behind_it(lab, guests, image, refused):
    guests(disk_xml(lab, image + ":rbd_cache=1")).define()
    assert "options" in refused("indirect-disk")


def test_a_disk_of_another_managers_domain(lab, guests, image, refused):
    marks = "<metadata><cs:instance xmlns:cs='http://cloudstack.apache.org/instance'/></metadata>"
    guest = guests(disk_xml(lab, image), extra=marks).define().start_paused()
    assert "CloudStack" in refused("managed-domain")
    error = lab.poolshift("move", image, "--to", "volumes", "--behind-openstack", status=1)["error"]
    assert "pool_id" in error["remedy"] and "--behind-manager" in error["remedy"]

    job = lab.poolshift("move", image, "--to", "volumes", "--behind-manager")
    assert_proved(job)
    assert "pool_id" in job["notes"][-1] and guest.images() == [fast(image)]
    assert set(gaps(job)) == {"other-users", "absent-objects", "last-writes"}


def test_an_image_with_a_managers_name_moves_only_behind_it_or_for_a_plain_domain(lab, ceph, guests, refused):
    proxmox, used, cinder = (ceph.create(f"volumes.hdd/{name}") for name in (
        "vm-100-disk-0", "vm-100-disk-1", f"volume-{uuid.uuid4()}"))
    assert "Proxmox" in refused("managed-image", source=proxmox)
    assert "Cinder" in refused("managed-image", source=cinder)
    for options in (["--to", "volumes", "--behind-openstack"], ["--to", "volumes.hdd", "--data-pool", "volumes"]):
        assert lab.poolshift("move", proxmox, *options, status=1)["error"]["code"] == "managed-image"
    assert_proved(lab.poolshift("move", cinder, "--to", "volumes", "--behind-openstack"))

    guests(disk_xml(lab, used)).define()
    drain = ("drain", "volumes.hdd", "--to", "volumes", "--match", "vm-100-*")
    assert {one["source"]: one["state"] for one in lab.poolshift(*drain, status=1)["entries"]} == {
        proxmox: "refused", used: "complete"}
    assert proxmox in lab.poolshift(*drain, "--behind-manager")["warnings"][0]
    ceph.erase("vm-100-")
