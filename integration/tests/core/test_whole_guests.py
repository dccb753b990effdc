"""A guest's disks in one cutover, an image that several guests read, and qcow2."""
import os
import random
import signal

import libvirt
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import until
from scene import assert_proved, failed_checks, fast
from situations import pivot_behind_libvirt, qcow2_image

soak = pytest.mark.soak


@pytest.fixture
def with_disks(lab, ceph, guests, name):
    def make(count, last=""):
        images = [ceph.create(f"volumes.hdd/{name}-{index}", WRITTEN) for index in range(count)]
        extras = [""] * (count - 1) + [last]
        disks = "".join(disk_xml(lab, image, f"vd{letter}", driver="cache='none'", extra=extra)
                        for image, letter, extra in zip(images, "abcdefghijkl", extras))
        return guests(disks, arguments=f"disks={min(count, 8)}").define().start(), images
    return make


def jobs_of(lab, batch):
    return [lab.poolshift("show", entry["move"]) for entry in batch["entries"]]


def check_on(ceph, guest, images):
    assert guest.state() == "running" and guest.images() == guest.images(persistent=True) == images
    guest.alive().domain().suspend()
    assert [guest.lost_writes(ceph, image) for image in images[:8]] == [0] * len(images[:8])
    guest.domain().resume()


@pytest.mark.parametrize("count", [4, pytest.param(12, marks=soak)])
def test_move_domain_switches_all_disks_in_one_cutover_and_a_batch_groups_them_too(lab, ceph, with_disks, count):
    guest, images = with_disks(count)
    moved = [fast(image) for image in images]
    for words, after in ((["--domain", guest.name, "--to", "volumes"], moved),
                         ([*moved, "--to", "volumes.hdd"], images)):
        before = lab.log("agent-a").count("cutover: copying")
        jobs = jobs_of(lab, lab.poolshift("move", *words))
        for job in jobs:
            assert_proved(job)
        assert [job["cutover_attempts"] for job in jobs] == [1] * count
        assert lab.log("agent-a").count("cutover: copying") == before + 1
        check_on(ceph, guest, after)


def test_the_moves_of_a_guests_disks_do_not_undo_each_other_in_its_definition_on_another_host(lab, with_disks):
    guest, images = with_disks(8)
    guest.define("b")
    for job in jobs_of(lab, lab.poolshift("move", "--domain", guest.name, "--to", "volumes")):
        assert_proved(job)
    assert guest.images(persistent=True, host="b") == [fast(image) for image in images]


def test_move_domain_takes_a_uuid_and_a_pool_and_names_what_is_wrong(lab, ceph, guests, image, name):
    other = ceph.create(f"volumes/{name}-other")
    guest = guests(disk_xml(lab, image) + disk_xml(lab, other, "vdb")).define()

    def planned(*words):
        plan = lab.poolshift("move", "--to", "volumes", "--dry-run", *words, status=None)
        return plan["error"]["code"] if "error" in plan else {one["source"]: one["state"] for one in plan["entries"]}
    assert planned("--domain", guest.name) == {image: "planned", other: "skipped"}
    assert planned("--domain", guest.domain().UUIDString(), "--pool", "volumes.hdd") == {image: "planned"}
    assert planned("--domain", "absent") == "no-such-domain"
    assert planned("--domain", guest.name, image) == "bad-request"
    namesake = guests(disk_xml(lab, other))
    namesake.define("b", namesake.definition.replace(f"<name>{namesake.name}", f"<name>{guest.name}"))
    assert planned("--domain", guest.name) == "ambiguous-domain"


def test_a_guest_with_a_mirrored_disk_among_the_others_is_killed_on_its_overlays(lab, ceph, with_disks):
    guest, images = with_disks(3, last="<shareable/>")
    with armed(lab, "agent", "before-copy-rest") as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "volumes", "--detach")["id"]
        point.reached()
        os.kill(guest.alive().pid(), signal.SIGKILL)
        until(lambda: guest.state() == "stopped", "libvirt to notice")
        with pytest.raises(libvirt.libvirtError, match="(?s)vda.*Start it again.*vdb.*Start it again"):
            guest.start()
        until(lambda: "-overlay-" not in guest.xml(persistent=True), "the definition to be changed")
        guest.start()
        check_on(ceph, guest, images)
    assert [job["method"] for job in jobs_of(lab, lab.poolshift("wait", batch))] == ["precopy", "precopy", "mirror"]
    check_on(ceph, guest, [fast(image) for image in images])


def test_after_the_commit_point_the_other_disks_go_forward_when_one_fails(lab, ceph, with_disks):
    guest, images = with_disks(2)
    with armed(lab, "agent", "after-pivot") as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "volumes", "--max-pause", "60s", "--detach")["id"]
        point.reached()
        [behind] = [target for target in ("vda", "vdb") if guest.domain().blockJobInfo(target)]
        guest.domain().blockJobAbort(behind)
    assert sorted(job["cutover_attempts"] for job in jobs_of(lab, lab.poolshift("wait", batch))) == [1, 2]
    check_on(ceph, guest, [fast(image) for image in images])


@pytest.fixture
def readers(lab, ceph, guests, image):
    """One that reads on each host, and one that has it as a CD-ROM."""
    ceph.fill(image, 0, 4096)
    disk = disk_xml(lab, image, extra="<readonly/>")
    made = [guests(disk, arguments="reader=1") for _ in "ab"]
    made[1].host = "b"
    cdrom = guests(disk_xml(lab, image, "sda", extra="<readonly/>").replace("device='disk'", "device='cdrom'"))
    return [*(guest.define().start() for guest in made), cdrom.define().start_paused()]


def test_a_read_only_image_that_guests_on_two_hosts_have_open(lab, ceph, image, readers):
    digest = ceph.digest(image)
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.digest(fast(image)) == digest and len(ceph.watchers(fast(image))) == 3
    for guest in readers:
        assert guest.images() == guest.images(persistent=True) == [fast(image)]
    for guest in readers[:2]:
        assert len({(kind, content) for kind, _, content in guest.alive().reports()}) == 1


@soak
def test_readers_that_stop_or_miss_their_pivot_never_see_another_guests_copy(lab, ceph, image, readers):
    with armed(lab, "coordinator", "after-compare") as compared:
        with armed(lab, "coordinator", "after-ask-readers") as point:
            move = lab.start_move(image, "volumes")
            point.reached()
            readers[2].domain().destroy()
        compared.reached()
        readers[1].domain().blockJobAbort("vda")
    assert lab.wait(move)["error"]["code"] == "guest-left-behind"
    readers[1].alive().domain().destroy()
    assert_proved(lab.poolshift("retry", move))
    readers[1].start()
    assert {one for guest in readers for one in guest.images(persistent=True)} == {fast(image)}
    for guest in readers[:2]:
        assert len({(kind, content) for kind, _, content in guest.alive().reports()}) == 1


def as_qcow2(lab, image):
    return disk_xml(lab, image).replace("type='raw'", "type='qcow2'")


@pytest.mark.parametrize("options", ["-c", pytest.param("-o cluster_size=4k,compat=0.10", marks=soak),
                                     pytest.param("-o cluster_size=2M", marks=soak)])
def test_qcow2_under_a_running_guest(lab, ceph, guests, name, tmp_path, options):
    image, conf = f"volumes.hdd/{name}", lab.env["CEPH_CONF"]
    tail = bytes(random.choices(b"ab", k=MIB)) + bytes(MIB) + random.randbytes(2 * MIB)
    (tmp_path / "raw").write_bytes(bytes(WRITTEN) + tail)
    lab.run("qemu-img", "convert", *options.split(), "-O", "qcow2", tmp_path / "raw", tmp_path / "qcow2")
    lab.run("rbd", "import", tmp_path / "qcow2", image)
    guest = guests(as_qcow2(lab, image)).define().start()
    job = lab.poolshift("move", image, "--to", "volumes")
    assert_proved(job)
    assert job["method"] == "mirror" and "type='qcow2'" in guest.xml()
    assert guest.images() == guest.images(persistent=True) == [fast(image)]
    guest.reboot_hard().domain().destroy()
    plain = ceph.create(f"volumes/{name}-plain", WRITTEN + len(tail))
    lab.run("qemu-img", "convert", "-n", "-f", "qcow2", f"rbd:{fast(image)}:conf={conf}", f"rbd:{plain}:conf={conf}")
    assert guest.lost_writes(ceph, plain) == 0 and ceph.read(plain, WRITTEN, len(tail)) == tail


def test_a_damaged_copy_of_a_qcow2_disk_is_found(lab, ceph, guests, name):
    image, conf = qcow2_image(lab, f"volumes.hdd/{name}"), lab.env["CEPH_CONF"]
    lab.run("qemu-io", "-f", "qcow2", "-c", "write -P 7 0 4M", f"rbd:{image}:conf={conf}")
    guests(as_qcow2(lab, image)).define().start_paused()
    with armed(lab, "agent", "before-check-copy") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        ceph.corrupt(f"volumes/poolshift-{move}-staging", 2 * MIB)
    assert failed_checks(lab.wait(move)) == {"data"} and ceph.exists(image)


def test_qcow2_with_what_a_mirror_would_lose_is_refused(lab, guests, name):
    image = qcow2_image(lab, f"volumes.hdd/{name}")
    lab.run("qemu-img", "snapshot", "-c", "inside", f"rbd:{image}:conf={lab.env['CEPH_CONF']}")
    guests(as_qcow2(lab, image)).define().start_paused()
    assert "internal snapshots" in lab.poolshift("move", image, "--to", "volumes", status=1)["error"]["message"]


@soak
def test_a_batch_needs_attention_when_its_other_disk_only_waits_for_the_one_that_does(lab, ceph, with_disks):
    guest, images = with_disks(2)
    with armed(lab, "agent", "after-commit") as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "volumes", "--max-pause", "60s", "--detach")["id"]
        point.reached()
        guest.domain().blockJobAbort("vdb")
        pivot_behind_libvirt(guest)
    halted = lab.poolshift("wait", batch, "--timeout", "40s", status=None)
    assert [job["state"] for job in jobs_of(lab, halted)] == ["needs-attention", "catching-up"]
    assert halted["state"] == "needs-attention"
    assert lab.poolshift("retry", batch)["state"] == "complete"
    check_on(ceph, guest, list(map(fast, images)))
