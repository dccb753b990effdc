"""The guest or the volume changes while it is being copied."""
import libvirt
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import until
from scene import assert_proved, fast


def during_copy(lab, scene, change, *options, point="after-copy-head"):
    with armed(lab, "coordinator", point) as held:
        scene.start(*options)
        held.reached()
        change()


@pytest.mark.soak
def test_the_guest_reboots(lab, scene):
    during_copy(lab, scene, scene.guest.reboot_hard)
    scene.finish()


@pytest.mark.soak
def test_the_guest_stops_and_then_starts(lab, scene):
    during_copy(lab, scene, scene.guest.domain().destroy)
    assert_proved(lab.wait(scene.move))
    scene.pool, scene.other = scene.other, scene.pool
    during_copy(lab, scene, scene.guest.start, point="after-create-destination")
    assert scene.finish()["host"] == "agent-a"


def test_the_guest_live_migrates(lab, scene):
    during_copy(lab, scene, scene.guest.migrate)
    assert scene.finish()["host"] == "agent-b"
    scene.guest.migrate()
    scene.guest.check_on(scene.ceph, scene.image)


def test_the_disk_is_attached_and_then_detached(lab, ceph, scene, image):
    both = libvirt.VIR_DOMAIN_AFFECT_LIVE | libvirt.VIR_DOMAIN_AFFECT_CONFIG
    domain, digest = scene.guest.domain(), ceph.digest(image)
    with armed(lab, "coordinator", "after-create-destination") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        domain.attachDeviceFlags(disk_xml(lab, image, "vdb"), both)
    assert lab.wait(move)["domain"] == scene.guest.name
    assert scene.guest.images() == scene.guest.images(persistent=True) == [scene.image, fast(image)]

    with armed(lab, "coordinator", "after-copy-head") as point:
        move = lab.start_move(fast(image), "volumes.hdd")
        point.reached()
        domain.detachDeviceFlags(disk_xml(lab, fast(image), "vdb"), both)
        until(lambda: scene.guest.images() == [scene.image], "the guest to let go of the disk")
    job = lab.wait(move)
    assert_proved(job)
    assert job["domain"] == "" and ceph.digest(image) == digest


def test_the_volume_is_resized_and_discarded_from(lab, ceph, scene):
    def change():
        scene.guest.domain().blockResize("vda", (scene.expected["size"] + 8 * MIB) // 1024)
        with ceph.open(scene.image) as image:
            image.discard(WRITTEN + MIB, 7 * MIB)
        ceph.fill(scene.image, scene.expected["size"], MIB)
        scene.remember()
    during_copy(lab, scene, change)
    scene.finish()
    ceph.fill(scene.image, WRITTEN, 8 * MIB)
    scene.remember()


def test_snapshots_are_made_removed_renamed_and_protected(lab, ceph, scene):
    for name in ("gone", "left", "right", "last"):
        ceph.fill(scene.image, WRITTEN, 4096)
        ceph.snapshot(scene.image, name)

    def change():
        with ceph.open(scene.image) as image:
            image.remove_snap("gone")
            for old, new in (("left", "spare"), ("right", "left"), ("spare", "right")):
                image.rename_snap(old, new)
            image.protect_snap("last")
            image.metadata_set("late", "yes")
        ceph.snapshot(scene.image, "new")
        scene.remember()
    during_copy(lab, scene, change)
    scene.finish()
    scene.reusable = False


def test_the_snapshot_being_copied_is_removed(lab, ceph, image):
    ceph.snapshot(image, "doomed")
    with armed(lab, "coordinator", "after-checkpoint") as point:
        move = lab.start_move(image, "volumes", "--bandwidth", "4M")
        point.reached()
        with ceph.open(image) as opened:
            opened.discard(WRITTEN, 7 * MIB)
            opened.remove_snap("doomed")
        expected = ceph.describe(image)
    assert_proved(lab.wait(move))
    assert ceph.describe(fast(image)) == expected


def test_a_snapshot_made_just_before_the_cutover_backs_it_out_once(lab, ceph, scene):
    def change():
        ceph.snapshot(scene.image, "late")
        scene.remember()
    during_copy(lab, scene, change, point="before-ask-agent")
    assert scene.finish()["cutover_attempts"] == 2
    lab.run("rbd", "snap", "rm", f"{scene.image}@late")
    scene.remember()


def test_a_suspension_that_overruns_is_ended_and_tried_again_with_the_overlay_kept(lab, scene):
    with armed(lab, "agent", "before-commit") as point:
        scene.start("--max-pause", "2s")
        point.reached()
        scene.guest.alive()
    assert scene.finish()["cutover_attempts"] == 1
