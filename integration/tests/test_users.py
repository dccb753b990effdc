"""Users of an image that are easy to miss, and the programs that keep their own record of it."""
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
    with pytest.raises(libvirt.libvirtError, match=f"moved to {fast(image)}"):
        guest.start_paused()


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


def test_a_name_that_suggests_a_manager_moves_with_a_warning(lab, ceph):
    one, other = (ceph.create(f"volumes.hdd/vm-100-disk-{index}") for index in range(2))
    assert "Proxmox" in lab.run("poolshift", "move", one, "--to", "volumes", "--dry-run")
    assert "Proxmox" in lab.run("poolshift", "move", one, "--to", "volumes")
    drain = ("drain", "volumes.hdd", "--to", "volumes", "--match", "vm-100-*")
    assert other in lab.poolshift(*drain, "--dry-run")["warnings"][0]
    batch = lab.poolshift(*drain)
    assert batch["state"] == "complete" and other in batch["warnings"][0] and "data" in batch["checked"]
    ceph.erase("vm-100-")
