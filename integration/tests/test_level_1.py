"""Today's programs in a fleet that has not been finalized: they move as the first release does."""
import time
from contextlib import contextmanager

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import COORDINATORS, until
from situations import SITUATIONS, held, lose_guest, qcow2_image, qemu_io, survives

pytestmark = pytest.mark.usefixtures("level_1")

AGENT = {
    "plain": "save-intent fence suspend add-overlay copy-last-diff publish start-copy commit pivot "
             "note-switched write-definitions resume finish",
    "mirror": "unpublish snapshot-both compare-mirror",
    "backs_out": "abort-job start-commit leave-overlay unfence",
    "job_aborted": "note-backing-out",
    "libvirt_wrong": "save-guest restore-guest",
    "saved_on_overlay": "merge-overlay",
    "throttled": "apply-throttle lift-throttle",
}
COORDINATOR = {
    "plain": "take-work-snapshot copy-diff compare remove-work-snapshot",
    "mirror": "remove-destination-snapshot",
    "throttled": "throttle unthrottle",
}
IN_CI = {"add-overlay", "pivot", "snapshot-both"}


def write_as_guest(lab, scene, pattern):
    qemu_io(scene.guest, f"write -P {pattern} {WRITTEN + 8 * MIB} {scene.expected['size'] - WRITTEN - 8 * MIB}")
    scene.remember()


@contextmanager
def throttled(lab, scene):
    """Each of the first two rounds leaves more than a pause of 700 ms could copy."""
    with armed(lab, "coordinator", "after-take-work-snapshot") as point:
        scene.start("--max-pause", "700ms")
        for round in range(2):
            point.reached()
            write_as_guest(lab, scene, round + 1)
            if round == 0:
                point.rearm()
    yield {}
    with scene.ceph.open(scene.image) as image:
        image.discard(WRITTEN + 8 * MIB, image.size() - WRITTEN - 8 * MIB)
    scene.remember()


@contextmanager
def saved_on_overlay(lab, scene):
    """Someone resumes the guest, it writes to the overlay, and then its QEMU ends."""
    with held(lab, scene, "agent", "after-add-overlay"):
        scene.guest.domain().resume()
        scene.guest.alive().domain().managedSave()
    yield {"running": False}


@pytest.mark.parametrize("role, situation, name, action", [
    pytest.param(role, situation, f"after-{effect}", action, marks=() if effect in IN_CI else pytest.mark.soak)
    for role, effects, action in (("agent", AGENT, "kill"), ("coordinator", COORDINATOR, "error"))
    for situation, names in effects.items() for effect in names.split()])
def test_failpoint(lab, scene, role, situation, name, action):
    situations = {**SITUATIONS, "throttled": throttled, "saved_on_overlay": saved_on_overlay}
    survives(lab, scene, role, situations[situation], name, action)


def test_what_needs_level_2_says_so(lab, ceph, guests, image, name):
    def refusal(*words):
        error = lab.poolshift(*words, "--to", "volumes", status=1)["error"]
        return error["message"] + error["remedy"]
    readers = [guests(disk_xml(lab, image, extra="<readonly/>")).define().start_paused() for _ in range(2)]
    qcow2 = qcow2_image(lab, f"volumes.hdd/{name}-qcow2")
    guests(disk_xml(lab, qcow2).replace("type='raw'", "type='qcow2'")).define().start_paused()
    for words in ([image], [qcow2], ["--domain", readers[0].name]):
        assert "level 2" in refusal("move", *words)


def test_what_level_1_cannot_see_is_not_moved(lab, guests, image, refused):
    mapped = guests(f"<disk type='block'><source dev='/dev/rbd/{image}'/><target dev='vda'/></disk>").define()
    refused("backing-chain")
    mapped.remove()
    guest = guests(disk_xml(lab, image, driver="cache='unsafe'")).define().start_paused()
    assert lab.poolshift("move", image, "--to", "volumes", status=1)["error"]["code"] == "unflushed-cache"
    assert guest.images() == [image]


def test_it_needs_room_for_work_snapshots(lab, image):
    lab.run("rbd", "snap", "limit", "set", image, "--limit", "1")
    assert lab.poolshift("move", image, "--to", "volumes", status=1)["error"]["code"] == "snapshot-limit"


@pytest.mark.parametrize("role, point", [("coordinator", "after-copy-diff"), ("agent", "after-add-overlay")])
def test_a_move_goes_on_through_a_finalize_and_the_next_through_a_downgrade(lab, scene, role, point):
    with held(lab, scene, role, point):
        lab.set_level(2)
    assert ("overlay_ms" in scene.finish()) == (role == "coordinator")

    with held(lab, scene, role, {"coordinator": "after-copy-head", "agent": "after-add-overlays"}[role]):
        lab.poolshift("downgrade", "enable", "--to", "1")
        if role == "agent":
            assert f"the cutover of move {scene.move}" in lab.poolshift("downgrade", "status")["waiting_for"]
    scene.finish()
    lab.await_level(1)


@pytest.mark.soak
def test_a_throttle_is_lifted_even_if_no_coordinator_returns(lab, ceph, scene):
    with armed(lab, "coordinator", "after-throttle") as throttling:
        with held(lab, scene, "coordinator", "after-take-work-snapshot", "--max-pause", "700ms") as snapshot:
            write_as_guest(lab, scene, 1)
            snapshot.rearm()
            snapshot.reached()
            write_as_guest(lab, scene, 2)
        throttling.reached()
        assert "<write_iops_sec>" in scene.guest.xml() and "<iotune>" not in scene.guest.xml(persistent=True)
        with lab.killed(*COORDINATORS):
            until(lambda: "<iotune>" not in scene.guest.xml(), "the throttle's lease to end")
    scene.finish()
    scene.reusable = False


@pytest.mark.soak
@pytest.mark.parametrize("role, point", [("coordinator", "before-take-work-snapshot"), ("agent", "before-fence")])
def test_a_qemu_that_stalls_until_its_watch_lapses_keeps_its_lock(lab, ceph, scene, role, point):
    [qemu] = ceph.watchers(scene.image)
    with held(lab, scene, role, point) as reached, scene.guest.stalled():
        reached.release()
        time.sleep(45)
    assert not ceph.blocklisted(qemu)
    scene.finish()


@pytest.mark.soak
def test_a_guest_that_libvirt_has_lost_is_found_again(lab, scene):
    qemu = scene.guest.pid()
    lose_guest(lab, scene, "after-commit")
    scene.finish("complete")
    assert scene.guest.pid() == qemu


@pytest.mark.soak
def test_writes_that_only_a_forgotten_overlay_has_are_merged_on_an_operators_word(lab, ceph, scene):
    with lab.reloaded('patience = "3s"\n'), held(lab, scene, "agent", "after-add-overlay") as point:
        scene.guest.domain().resume()
        scene.guest.alive(20).domain().destroy()
        with lab.killed("agent-a"):
            point.release()
            assert lab.wait(scene.move)["state"] == "needs-attention"
            lab.poolshift("forget", scene.move)
            keep = "recover", scene.move, "--keep", "overlay"
            scene.guest.define()
            assert lab.poolshift(*keep, status=1)["error"]["code"] == "host-unreachable"
            # Or else the agent would merge it by itself.
            [record] = (lab.dir / "agent-a").glob(f"*{scene.move}*")
            record.unlink()
    scene.reusable = False
    lab.await_fleet()
    assert scene.guest.lost_writes(ceph, scene.fenced()) > 0
    lab.poolshift(*keep)
    assert scene.guest.lost_writes(ceph, scene.image) == 0 and ceph.leftovers(scene.move) == []
