"""Each check can fail, and then keeps the move from completing."""
import json

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN
from harness.proxy import agent_behind_proxy
from scene import failed_checks
from situations import qemu_io


def test_an_agent_that_claims_success_without_pivoting(lab, ceph, scene):
    def lie(path, forward):
        if path != "/v1/cutovers":
            return forward()
        return 200, json.dumps({
            "kind": "cutover-status", "level": 2, "outcome": "switched", "committed": True, "destination_written": True,
            "overlay_spent": True, "proof": "0", "bytes_written": 0, "pause_ms": 1}).encode()

    with agent_behind_proxy(lab, "agent-a", lie):
        job = lab.wait(scene.start())
    assert job["state"] == "needs-attention"
    assert failed_checks(job) == {"names", "live-xml"}
    assert ceph.exists(scene.image) and ceph.exists(scene.staging())
    assert lab.findings(scene.image)["move-needs-attention"]["severity"] == "critical"

    assert lab.poolshift("forget", scene.move)["state"] == "failed"
    left = [scene.image] + [f"{pool}/{name}" for pool in (scene.pool, scene.other)
                            for name in ceph.names(pool) if scene.move in name]
    assert len(lab.poolshift("repair", *left, "--yes")["repairs"]) == 2
    scene.finish("failed")


@pytest.mark.parametrize("role, point", [("coordinator", "after-copy-head"), ("agent", "before-sweep-copy")])
def test_a_destination_block_that_changes_after_it_was_checked_is_copied_again(lab, ceph, scene, role, point):
    with armed(lab, role, point) as reached:
        scene.start()
        reached.reached()
        ceph.corrupt(scene.staging(), WRITTEN + 5 * MIB)
    scene.finish()


@pytest.mark.parametrize("method", ["precopy", "mirror"])
def test_a_corrupted_block_of_what_qemu_has_copied(lab, ceph, scene, method):
    place = WRITTEN + MIB
    with armed(lab, "agent", "before-check-copy") as point:
        scene.start("--method", method)
        point.reached()
        qemu_io(scene.guest, f"write -P 7 {place} 4096")
        qemu_io(scene.guest, "flush")
        scene.guest.domain().suspend()
        scene.guest.domain().resume()
        ceph.corrupt(scene.staging(), place)
    assert f"byte {place}" in lab.wait(scene.move)["error"]["message"]
    assert ceph.read(scene.image, place, 4096) == bytes([7]) * 4096
    scene.remember()
    assert failed_checks(scene.finish("failed")) == {"data"}


def test_zeros_in_place_of_what_qemu_has_copied_are_mended_as_a_trimmed_discard_would_be(lab, ceph, scene):
    place = WRITTEN + MIB
    with armed(lab, "agent", "before-check-copy") as point:
        scene.start()
        point.reached()
        qemu_io(scene.guest, f"write -P 9 {place} 4096")
        scene.guest.domain().suspend()
        scene.guest.domain().resume()
        ceph.corrupt(scene.staging(), place, bytes(4096))
    assert lab.wait(scene.move)["cutover_attempts"] == 1
    assert ceph.read(scene.destination, place, 4096) == bytes([9]) * 4096
    scene.expected = ceph.describe(scene.destination, start=WRITTEN)
    scene.finish()


@pytest.mark.parametrize("depth, state", [("standard", "complete"), ("full", "failed")])
def test_only_a_full_verification_reads_old_snapshots_again(lab, ceph, image, depth, state):
    ceph.snapshot(image, "old")
    ceph.fill(image, WRITTEN, 8 * MIB)
    with armed(lab, "coordinator", "before-replay-snapshot") as point:
        move = lab.start_move(image, "volumes", "--verify", depth)
        point.reached()
        ceph.corrupt(f"volumes/poolshift-{move}-staging", WRITTEN)
    job = lab.wait(move)
    assert job["state"] == state
    assert state == "complete" or "the snapshot old" in job["error"]["message"]


@pytest.mark.parametrize("method", ["precopy", pytest.param("mirror", marks=pytest.mark.soak)])
def test_a_full_verification_compares_a_snapshot_whenever_it_was_made(lab, ceph, scene, method):
    """Under precopy this snapshot follows the first pass over the head."""
    with armed(lab, "coordinator", "before-replay-snapshot") as replaying:
        with armed(lab, "coordinator", "after-copy-head" if method == "precopy" else "after-plan") as point:
            scene.start("--verify", "full", "--method", method)
            point.reached()
            ceph.snapshot(scene.image, "late")
        replaying.reached()
        ceph.corrupt(scene.staging(), WRITTEN)
    assert "the snapshot late" in lab.wait(scene.move)["error"]["message"]
    lab.run("rbd", "snap", "rm", f"{scene.image}@late")
    scene.finish("failed")


def test_a_stale_persistent_xml(lab, ceph, scene):
    stale = scene.guest.xml(persistent=True)
    with armed(lab, "coordinator", "after-repoint") as repointed:
        with armed(lab, "agent", "before-finish") as switched:
            scene.start()
            switched.reached()
            scene.guest.define(xml=stale)
        repointed.reached()
        scene.guest.define(xml=stale)
    job = lab.wait(scene.move)
    assert (job["state"], failed_checks(job)) == ("needs-attention", {"persistent-xml"})
    assert ceph.exists(scene.fenced())
    lab.poolshift("retry", scene.move)
    scene.finish()


def test_a_watcher_left_on_the_source(lab, ceph, scene):
    with lab.reloaded('patience = "3s"\n'), armed(lab, "agent", "before-finish") as point:
        scene.start()
        point.reached()
        with ceph.open(scene.fenced()):
            point.release()
            job = lab.wait(scene.move)
    assert (job["state"], failed_checks(job)) == ("needs-attention", {"source-watchers"})
    assert ceph.exists(scene.fenced())
    lab.poolshift("retry", scene.move)
    scene.finish()
