"""The time in which the overlay holds the guest's writes: it is then the last good copy."""
import os
import signal
import time
from contextlib import ExitStack

import libvirt
import pytest

from harness.ceph import GIB, MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import COORDINATORS, until
from scene import assert_proved, fast, warns_of_stop
from situations import held, qemu_io

soak = pytest.mark.soak


def test_qemu_is_killed_and_the_agent_merges_the_overlay(lab, scene):
    with held(lab, scene, "agent", "before-copy-rest"):
        os.kill(scene.guest.alive().pid(), signal.SIGKILL)
    assert warns_of_stop(scene.finish(running=False)["notes"], scene.guest)


@pytest.mark.parametrize("point", ["before-copy-rest", pytest.param("before-check-copy", marks=soak)])
def test_a_hard_reboot_starts_on_every_write_however_stuck_the_cutover_is(lab, ceph, scene, point):
    with held(lab, scene, "agent", point):
        [overlay] = {image for image in scene.guest.alive().images() if "-overlay-" in image}
        # Its definition names the overlay.
        with pytest.raises(libvirt.libvirtError, match="Start it again"):
            scene.guest.reboot_hard()
        scene.guest.start_when_admitted().check_on(ceph, scene.image)
        assert not ceph.exists(overlay) and ceph.exists(overlay + "-spent")
    assert not warns_of_stop(scene.finish()["notes"], scene.guest)


@pytest.mark.parametrize("point, in_place", [("before-add-overlays", False), ("before-start-copy-by-name", True)])
def test_a_call_that_is_held_up_does_not_reach_the_guests_next_qemu(lab, scene, point, in_place):
    """It would get an overlay that nobody merges, or in place have its disk copied onto itself."""
    scene.in_place = in_place
    with held(lab, scene, "agent", point), pytest.raises(libvirt.libvirtError, match="still under way"):
        scene.guest.reboot_hard()
    scene.guest.start_when_admitted()
    scene.finish()


def test_a_hard_reboot_starts_between_the_guards_entry_and_the_claim(lab, ceph, scene):
    with held(lab, scene, "coordinator", "before-create-claim"):
        until(lambda: scene.move in (lab.dir / "agent-a/guard").read_text(), "the guard's entry")
        scene.guest.alive().reboot_hard().check_on(ceph, scene.image)
    scene.finish()


def start_on_b(scene):
    """The second start is for a guest whose definition there had to be changed first."""
    scene.guest.host = "b"
    try:
        return scene.guest.start()
    except libvirt.libvirtError as refusal:
        assert "Start it again" in str(refusal)
    until(lambda: scene.guest.images() == [scene.destination], "its definition to be changed")
    return scene.guest.start()


@pytest.mark.parametrize("point, method, switched", [
    ("before-check-copy", "precopy", False), ("before-note-switched", "precopy", True),
    pytest.param("after-add-overlays", "precopy", False, marks=soak),
    pytest.param("before-copy-rest", "precopy", False, marks=soak),
    pytest.param("before-name-destination", "precopy", True, marks=soak),
    pytest.param("before-check-copy", "mirror", False, marks=soak),
    pytest.param("before-name-destination", "mirror", True, marks=soak)])
def test_the_host_dies_and_the_guest_starts_on_the_other_with_no_coordinator(lab, ceph, scene, point, method, switched):
    guest, scene.reusable = scene.guest, False
    guest.define("b", guest.xml(persistent=True))
    # Where the agent is held with the guest suspended, the watchdog lets it write again.
    with held(lab, scene, "agent", point, "--method", method, "--max-pause", "3s") as reached, \
            guest.alive().host_down():
        reached.release()
        with lab.killed(*COORDINATORS):
            start_on_b(scene).check_on(ceph, scene.destination if switched else scene.image)
    scene.finish()
    assert guest.images(persistent=True, host="a") == [scene.image]


def test_the_host_dies_after_the_watchdog_has_resumed_the_guest_at_the_commit_point(lab, ceph, scene):
    guest, scene.reusable = scene.guest, False
    guest.define("b", guest.xml(persistent=True))
    with held(lab, scene, "agent", "after-commit", "--max-pause", "1s") as reached:
        # With a write on its way to only one of the two sides, an operator would have to choose.
        guest.alive(20).domain().suspend()
        with guest.host_down():
            reached.release()
            start_on_b(scene).check_on(ceph, scene.destination)
    scene.finish()


@pytest.mark.parametrize("method", ["precopy", pytest.param("mirror", marks=soak)])
def test_a_guest_that_was_resumed_before_its_pivot_and_then_dies_is_left_to_an_operator(lab, ceph, scene, method):
    guest, scene.reusable = scene.guest, False
    guest.define("b", guest.xml(persistent=True))
    with armed(lab, "agent", "before-note-switched") as switched:
        with held(lab, scene, "agent", "before-pivot", "--method", method):
            guest.domain().resume()
            guest.alive()
        switched.reached()
        with guest.alive(10).host_down():
            switched.release()
            guest.host = "b"
            with pytest.raises(libvirt.libvirtError, match="was being switched.*the destination at 20"):
                guest.start()
            lab.poolshift("recover", scene.move, "--keep", "destination")
            start_on_b(scene).check_on(ceph, scene.destination)
    scene.finish()


def test_a_second_start_is_refused_while_the_guest_lives_and_a_stranger_even_while_it_stalls(lab, guests, scene):
    guest = scene.guest
    guest.define("b", guest.xml(persistent=True))
    with held(lab, scene, "agent", "before-copy-rest"):
        with pytest.raises(libvirt.libvirtError, match="a running QEMU has"):
            guest.domain("b").create()
        assert lab.poolshift("recover", scene.move, status=1)["error"]["code"] == "guest-alive"
        stranger = guests(disk_xml(lab, scene.image))
        with guest.stalled(), pytest.raises(libvirt.libvirtError, match="being switched"):
            stranger.connection("b").createXML(stranger.definition)
    guest.domain("b").undefine()
    assert scene.finish()["cutover_attempts"] == 1


def test_one_command_merges_for_an_operator_and_the_move_ends_without_that_host(lab, ceph, scene):
    with ExitStack() as no_coordinator:
        with held(lab, scene, "agent", "before-copy-rest") as reached, scene.guest.alive().host_down():
            reached.release()
            assert f"poolshift recover {scene.move}" in until(
                lambda: lab.poolshift("show", scene.move).get("waiting"), "it to wait")["remedy"]
            lab.poolshift("recover", scene.move)
            assert scene.guest.lost_writes(ceph, scene.image) == 0
            assert lab.poolshift("cancel", scene.move)["state"] == "cancelled"
            no_coordinator.enter_context(lab.killed(*COORDINATORS))
        until(lambda: "-overlay-" not in scene.guest.xml(persistent=True), "the agent to change the definition")
        # The host's guard still lists the cutover, and nobody can tell it better.
        scene.guest.start()
    scene.finish("cancelled")


def test_the_agent_backs_out_alone_when_the_overlays_time_is_up(lab, scene):
    with lab.reloaded('max_overlay_time = "2s"\n'):
        with held(lab, scene, "agent", "before-copy-rest"):
            time.sleep(2)
        job = scene.finish()
    assert job["cutover_attempts"] >= 2 and job["overlay_ms"] >= 2000
    assert "the overlay had held the guest's writes for 2s" in lab.log("agent-a")


def test_a_writer_that_flushes_rarely(lab, ceph, guests, image):
    guest = guests(disk_xml(lab, image), arguments="lazy=30").define().start()
    with armed(lab, "agent", "before-check-copy") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        os.kill(guest.alive(40).pid(), signal.SIGKILL)
    assert_proved(lab.wait(move))
    guest.start()
    assert_proved(lab.poolshift("move", fast(image), "--to", "volumes.hdd"))
    guest.check_on(ceph, image)


def test_discards_and_zeros_in_the_overlay_reach_the_destination(lab, ceph, scene):
    expected = bytearray(ceph.read(scene.image, WRITTEN, 8 * MIB))
    for point, start in (("before-copy-rest", 0), ("before-check-copy", 4 * MIB)):
        with held(lab, scene, "agent", point):
            # QEMU ignores a discard while a block job runs.
            for command, offset, length in (("write -z", 4096, 8192), ("write -z -u", MIB, MIB + 512),
                                            ("write -z -u" if start else "discard", 3 * MIB, MIB)):
                qemu_io(scene.guest, f"{command} {WRITTEN + start + offset} {length}")
                expected[start + offset:start + offset + length] = bytes(length)
        assert_proved(lab.wait(scene.move))
        scene.pool, scene.other = scene.other, scene.pool
        assert ceph.read(scene.image, WRITTEN, 8 * MIB) == expected
    ceph.fill(scene.image, WRITTEN, 8 * MIB)
    scene.remember()


@pytest.mark.parametrize("kind", ["rolled back", "clone", pytest.param("very large", marks=soak)])
def test_a_small_zero_write_keeps_the_rest_of_its_cluster(lab, ceph, guests, name, kind):
    """QEMU asks the source's fast-diff whether that rest is zeros."""
    size = 16 * 1024 * GIB if kind == "very large" else 256 * MIB
    image, place = ceph.create(f"volumes.hdd/{name}", size), size - 4 * MIB
    ceph.fill(image, place, MIB)
    ceph.snapshot(image, "base", protect=True)
    if kind == "rolled back":
        with ceph.open(image) as opened:
            opened.discard(place, 4 * MIB)
            opened.rollback_to_snap("base")
    elif kind == "clone":
        lab.run("rbd", "clone", f"{image}@base", image := image + "-clone")
    expected = bytearray(ceph.read(image, place, MIB))
    expected[4096:8192] = bytes(4096)
    guest = guests(disk_xml(lab, image)).define().start_paused()
    with armed(lab, "agent", "before-copy-rest") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        qemu_io(guest, f"write -z {place + 4096} 4096")
        qemu_io(guest, "flush")
    assert_proved(lab.wait(move))
    assert ceph.read(fast(image), place, MIB) == expected
