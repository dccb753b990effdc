"""Moves that keep the image's pool and name, so that the source and the copy take turns with it."""
import time
from contextlib import nullcontext

import libvirt
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import until
from scene import assert_proved
from situations import held, paused_guests, pivot_behind_libvirt

NOVA = "<metadata><nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'/></metadata>"


def change_data_pool(lab, image, pool, *options, status=0):
    return lab.poolshift("move", image, "--to", "volumes.hdd", "--data-pool", pool, *options, status=status)


def test_only_the_data_pool_changes_and_a_managers_record_stays_right(lab, ceph, guests, image):
    ceph.snapshot(image, "one")
    before, guest = ceph.describe(image), guests(disk_xml(lab, image), extra=NOVA).define()
    xml = guest.xml()
    assert change_data_pool(lab, image, "volumes.hdd", status=1)["error"]["code"] == "same-place"
    assert change_data_pool(lab, image, "volumes", status=1)["error"]["code"] == "nova-domain"
    job = change_data_pool(lab, image, "volumes", "--behind-manager")
    assert_proved(job)
    assert (ceph.data_pool(image), ceph.describe(image), guest.xml()) == ("volumes", before, xml)
    guest.start_paused()
    assert_proved(lab.poolshift("undo", job["id"], "--behind-manager"))
    assert (ceph.data_pool(image), ceph.describe(image)) == ("volumes.hdd", before)
    assert lab.findings(image) == {}
    assert "has been undone" in lab.poolshift("undo", job["id"], status=1)["error"]["message"]


def test_an_image_that_several_guests_read_is_refused(lab, image):
    with paused_guests(lab, 2, disk_xml(lab, image, extra="<readonly/>")):
        assert change_data_pool(lab, image, "volumes", status=1)["error"]["code"] == "several-guests"


def test_a_mirror_is_refused_since_its_empty_copy_would_have_the_volumes_name(lab, image):
    with paused_guests(lab, 1, disk_xml(lab, image, driver="cache='unsafe'")):
        assert change_data_pool(lab, image, "volumes", status=1)["error"]["code"] == "method"
    assert_proved(change_data_pool(lab, image, "volumes"))


def test_under_a_guest_it_needs_the_guard_on_every_host(lab, image, defined):
    defined.start_paused()
    (lab.dir / "host-b/etc/hooks/qemu.d/poolshift-guard").unlink()
    try:
        assert "agent-b has no" in change_data_pool(lab, image, "volumes", status=1)["error"]["message"]
    finally:
        lab.run("poolshift-agent", "--config", lab.dir / "etc/agent-b.toml", "--deploy")


def test_a_guest_whose_host_dies_while_the_copy_has_the_name_starts_on_whole_data(lab, ceph, scene):
    guest, scene.reusable, scene.in_place = scene.guest, False, True
    other = "b" if guest.host == "a" else "a"
    guest.define(other, guest.xml(persistent=True))
    source = ceph.identity(scene.image)
    with held(lab, scene, "agent", "after-start-copy-by-name") as reached, guest.host_down():
        reached.release()
        assert ceph.identity(scene.image) != source
        guest.host = other
        guest.start().check_on(ceph, scene.image)
        assert ceph.identity(scene.image) == source
    scene.finish()


def test_the_copy_loses_the_name_before_a_cutover_backs_out(lab, ceph, scene):
    scene.in_place = True
    with armed(lab, "agent", "before-start-commit") as backing_out:
        with held(lab, scene, "agent", "before-commit"):
            scene.guest.domain().blockJobAbort("vda")
        backing_out.reached()
        assert ceph.has_tombstone(scene.image)
    scene.finish()


@pytest.mark.parametrize("case", ["agent-dies", "paused-by-its-owner", "watchdog-resumes"])
def test_a_copy_that_no_job_keeps_up_to_date_loses_the_name_without_its_agent(lab, ceph, scene, case):
    guest, scene.in_place, source = scene.guest, True, ceph.identity(scene.image)
    if case == "paused-by-its-owner":
        guest.domain().suspend()
    pause = "3s" if case == "watchdog-resumes" else "10m"
    with held(lab, scene, "agent", "after-publish", "--max-pause", pause) as point:
        assert ceph.identity(scene.image) != source
        with nullcontext() if case == "watchdog-resumes" else lab.killed("agent-a"):
            until(lambda: ceph.has_tombstone(scene.image), "the name to be taken away", 10)
            if case == "paused-by-its-owner":
                guest.domain().resume()
            guest.alive()
            point.release()
    scene.finish()


@pytest.mark.soak
def test_a_name_that_a_slow_agent_gives_just_before_it_dies_is_taken_away(lab, ceph, scene):
    scene.in_place = True
    with armed(lab, "agent", "after-publish") as published:
        with held(lab, scene, "agent", "before-publish", "--max-pause", "3s"):
            # By then the resumer has found nothing to take away.
            until(lambda: scene.guest.state() == "running", "the watchdog")
            time.sleep(3)
        published.reached()
        with lab.killed("agent-a"):
            published.release()
            until(lambda: ceph.has_tombstone(scene.image), "the name to be taken away", 10)
    scene.finish()


def test_the_copy_has_no_name_while_its_job_could_end_without_the_agent(lab, ceph, scene):
    scene.in_place = True
    with held(lab, scene, "agent", "before-commit") as point, lab.killed("agent-a"):
        point.release()
        until(lambda: scene.guest.state() == "running", "the resumer")
        scene.guest.domain().blockJobAbort("vda")
        assert ceph.has_tombstone(scene.image)
    scene.finish()


@pytest.mark.soak
def test_someones_snapshot_that_lands_on_the_copy_is_not_removed(lab, ceph, scene):
    scene.in_place = True
    with held(lab, scene, "agent", "after-publish"):
        ceph.snapshot(scene.image, "nightly")
    landed = f"{scene.pool}/poolshift-{scene.move}-staging@nightly"
    job = lab.wait(scene.move)
    assert job["state"] == "needs-attention" and landed in job["error"]["message"]
    lab.run("rbd", "snap", "rm", landed)
    lab.poolshift("retry", scene.move)
    scene.finish()


def test_a_start_elsewhere_takes_an_operators_word_if_qemu_was_about_to_open_the_name(lab, ceph, scene):
    guest, scene.reusable, scene.in_place = scene.guest, False, True
    other = "b" if guest.host == "a" else "a"
    guest.define(other, guest.xml(persistent=True))
    with held(lab, scene, "agent", "before-start-copy-by-name") as reached, guest.host_down():
        reached.release()
        guest.host = other
        with pytest.raises(libvirt.libvirtError, match=f"may only be cut off.*`poolshift recover {scene.move}`"):
            guest.start()
        lab.poolshift("recover", scene.move)
        guest.start().check_on(ceph, scene.image)
    scene.finish()


@pytest.mark.parametrize("driver", ["cache='none'", pytest.param("cache='writeback'", marks=pytest.mark.soak)])
def test_qemu_tells_which_of_the_two_it_has_when_libvirt_is_wrong(lab, ceph, guests, name, driver):
    image = ceph.create(f"volumes.hdd/{name}", WRITTEN + 8 * MIB)
    guest = guests(disk_xml(lab, image, driver=driver)).define().start()
    with armed(lab, "agent", "after-commit") as point:
        move = lab.start_move(image, "volumes.hdd", "--data-pool", "volumes", "--max-pause", "10m")
        point.reached()
        pivot_behind_libvirt(guest)
    assert lab.wait(move)["error"]["code"] == "libvirt-wrong"
    job = lab.poolshift("retry", move)
    assert_proved(job)
    assert job["cutover_attempts"] == 1 and ceph.data_pool(image) == "volumes"
    guest.check_on(ceph, image)
