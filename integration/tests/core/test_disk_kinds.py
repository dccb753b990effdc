"""Whatever libvirt's schema lets a disk have, and each of RBD's features, moves or is refused with the way out."""
import re
import struct

import libvirt
import libvirt_qemu
import pytest
import rados
import rbd

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from scene import assert_proved, fast

# Other tests cover encrypted, qcow2 and shared disks. Each is a target, attributes of <driver>, and elements.
DISKS = {
    "policies": ("vda", "error_policy='stop' rerror_policy='report' io='threads' ioeventfd='on' event_idx='off'", ""),
    "queues": ("vda", "cache='directsync' queues='2' queue_size='128' iothread='1'", ""),
    "virtio": ("vda", "packed='on' detect_zeroes='unmap'", "<boot order='1'/><alias name='ua-mine'/><acpi index='3'/>"),
    "limits": ("vda", "", "<iotune><total_iops_sec>900</total_iops_sec><group_name>g</group_name></iotune>"),
    "geometry": ("vda", "", "<geometry cyls='99' heads='16' secs='63'/>"
                            "<blockio logical_block_size='4096' physical_block_size='4096'/>"),
    "identity": ("sda", "", "<wwn>5000c50015ea71ad</wwn><vendor>v</vendor><product>p</product>"),
}


@pytest.mark.parametrize("kind", [*DISKS, "cdrom", "snapshot-no"])
def test_a_running_guests_disk_keeps(lab, ceph, guests, image, kind):
    target, driver, extra = DISKS.get(kind, ("sda", "", ""))
    disk = disk_xml(lab, image, target, driver=driver, extra=extra)
    changed = {"cdrom": "device='cdrom'", "snapshot-no": "device='disk' snapshot='no'"}
    disk = disk.replace("device='disk'", changed.get(kind, "device='disk'"))
    guest = guests(disk, extra="<iothreads>1</iothreads>").define().start_paused()

    def state():
        live = re.sub(r" index='\d+'>|\s*<backingStore/>", "", re.search("<disk.*</disk>", guest.xml(), re.S)[0])
        return [text.replace(image, fast(image)) for text in (live, guest.xml(persistent=True))], \
            guest.domain().blockIoTune(target), ceph.digest(guest.images()[0])
    before = state()
    job = lab.poolshift("move", image, "--to", "volumes")
    assert_proved(job)
    assert state() == before and guest.images() == [fast(image)]
    assert ("detect_zeroes" in str(job["notes"])) == (kind == "virtio")


@pytest.mark.parametrize("features", [1, 4, 1 | 4, 4 | 8, 1 | 32])
def test_an_image_keeps_its_features(lab, ceph, guests, name, features):
    image = ceph.create(f"volumes.hdd/{name}", 16 * MIB, features=features)
    ceph.fill(image, MIB, 5 * MIB)
    before = ceph.describe(image)
    guests(disk_xml(lab, image)).define().start_paused()
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.describe(fast(image)) == before


def moves_only_with_its_guest_off(lab, ceph, guest, image, refused):
    message, before = refused("unsupported-disk", source=image), ceph.digest(image)
    guest.domain().destroy()
    until(lambda: not ceph.watchers(image), "QEMU to close it")
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.digest(fast(image)) == before and guest.start_paused().images() == [fast(image)]
    return message


def test_a_size_that_is_no_multiple_of_a_sector(lab, ceph, guests, name, refused):
    image = ceph.create(f"volumes.hdd/{name}-odd", 30000001)
    ceph.fill(image, 30000001 - 4096, 4096)
    guest = guests(disk_xml(lab, image)).define().start_paused()
    assert "30000001" in moves_only_with_its_guest_off(lab, ceph, guest, image, refused)


def test_copy_on_read(lab, ceph, guests, image, refused):
    guest = guests(disk_xml(lab, image, driver="copy_on_read='on'")).define().start_paused()
    assert "copy_on_read" in moves_only_with_its_guest_off(lab, ceph, guest, image, refused)


def test_a_disk_that_librbd_decrypts(lab, ceph, guests, image, name, refused):
    with ceph.open(image) as opened:
        opened.encryption_format(rbd.RBD_ENCRYPTION_FORMAT_LUKS2, "secret")
    secret = libvirt.open(lab.env["LAB_HOST_A"]).secretDefineXML(
        f"<secret ephemeral='yes'><usage type='volume'><volume>{name}</volume></usage></secret>")
    secret.setValue(b"secret")
    encryption = ("<encryption format='luks2' engine='librbd'>"
                  f"<secret type='passphrase' uuid='{secret.UUIDString()}'/></encryption>")
    guest = guests(disk_xml(lab, image, extra=encryption)).define().start_paused()
    assert "librbd" in moves_only_with_its_guest_off(lab, ceph, guest, image, refused)


def test_a_sleeping_guest(lab, ceph, guests, image, refused):
    guest = guests(disk_xml(lab, image), extra="<pm><suspend-to-mem enabled='yes'/></pm>").define().start()
    # What a guest writes to ACPI's control register to suspend itself.
    libvirt_qemu.qemuMonitorCommand(guest.domain(), "o /h 0x604 0x2400",
                                    libvirt_qemu.VIR_DOMAIN_QEMU_MONITOR_COMMAND_HMP)
    until(lambda: guest.domain().state()[0] == libvirt.VIR_DOMAIN_PMSUSPENDED, "it to sleep", 10)
    refused("guest-asleep")


def test_a_clone_with_its_own_encryption(lab, ceph, image, refused):
    ceph.snapshot(image, "golden", protect=True)
    lab.run("rbd", "clone", image + "@golden", clone := image + "-clone")
    with ceph.open(clone) as opened:
        # Ceph 18 begins such a clone with this, and 16 cannot make one.
        opened.write(b"RBDL\xba\xbe", 0)
    refused("encrypted-clone", source=clone)
    assert lab.poolshift("move", clone, "--to", "volumes", "--flatten", status=1)["error"]["code"] == "encrypted-clone"


def test_an_advisory_lock_is_waited_for_and_its_holder_left_alone(lab, ceph, image, refused):
    with ceph.open(image) as opened:
        opened.lock_exclusive("mine")
    assert "'mine'" in refused("image-locked")
    with ceph.open(image) as opened:
        opened.unlock("mine")
    with armed(lab, "coordinator", "after-copy-head") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        with ceph.open(image) as opened:
            opened.lock_exclusive("mine")
    until(lambda: lab.poolshift("show", move).get("waiting", {}).get("code") == "image-locked", "it to wait")
    with ceph.open(image) as opened:
        opened.unlock("mine")
    assert_proved(lab.wait(move))


def test_an_image_of_format_1_is_refused_and_not_taken_for_litter(lab, ceph, name, refused):
    image = f"volumes.hdd/{name}-old"
    lab.run("env", "RBD_FORCE_ALLOW_V1=1", "rbd", "create", "--image-format", "1", "--size", "8", image)
    ceph.fill(image, 0, MIB)
    digest = ceph.digest(image)
    refused("old-format", source=image)
    reasons = lab.poolshift("safe-to-delete", "volumes.hdd", status=None)["reasons"]
    assert not [one for one in reasons if "-old.rbd" in one["message"] or "rb.0." in one["message"]]
    [remedy] = [one["remedy"] for one in reasons if one["subject"] == image]
    for command in re.findall("`(.*?)`", remedy):
        lab.run(*command.split())
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.digest(fast(image)) == digest


@pytest.mark.parametrize("size", [256 * MIB, 1 << 40])
def test_an_object_that_the_object_map_lacks_is_not_left_behind(lab, ceph, name, size):
    image = ceph.create(f"volumes.hdd/{name}", size)
    ceph.corrupt(image, 200 * MIB)
    error = lab.poolshift("move", image, "--to", "volumes", status=1)["error"]
    assert error["code"] == "object-map-wrong" and not ceph.exists(fast(image))
    if size == 256 * MIB:
        lab.run(*re.search("`(.*?)`", error["remedy"])[1].split())
        assert_proved(lab.poolshift("move", image, "--to", "volumes"))
        assert ceph.read(fast(image), 200 * MIB, 3) == b"rot"
    ceph.erase(name)


def test_a_compression_hint_applies_to_the_copy(lab, ceph, image):
    def compressed():
        pools = ceph.command("df", detail="detail")["pools"]
        return next(one["stats"]["compress_under_bytes"] for one in pools if one["name"] == "volumes")
    with ceph.open(image) as opened:
        opened.write(b"text" * 4 * MIB, 0)
        opened.metadata_set("conf_rbd_compression_hint", "compressible")
    ceph.command("osd pool set", pool="volumes", var="compression_mode", val="passive")
    try:
        assert_proved(lab.poolshift("move", image, "--to", "volumes"))
        until(lambda: compressed() >= 16 * MIB, "the copy to be stored compressed", 30, 1)
    finally:
        ceph.command("osd pool set", pool="volumes", var="compression_mode", val="unset")


def test_a_move_to_the_trash_that_was_cut_short_is_made_again(lab, ceph, image, name):
    with armed(lab, "coordinator", "after-trash-source") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        identifier = ceph.trash("volumes.hdd", name)[0]["id"].encode()
        with ceph.pool("volumes.hdd") as pool:
            # From normal back to moving.
            arguments = struct.pack("<I", len(identifier)) + identifier + b"\1\0"
            with rados.WriteOpCtx() as operation:
                operation.execute("rbd", "trash_state_set", arguments)
                pool.operate_write_op(operation, "rbd_trash")
    assert_proved(lab.wait(move))
    assert_proved(lab.poolshift("undo", move))
