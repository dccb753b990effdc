"""Each check can fail, and then keeps the move from completing."""
import json

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN

from harness.proxy import agent_behind_proxy
from scene import assert_proved, failed_checks, fast


def corrupt(ceph, spec, offset):
    """Behind librbd's back, as a faulty disk would."""
    with ceph.open(spec, read_only=True) as image, ceph.pool(spec.split("/")[0]) as pool:
        pool.write(f"{image.block_name_prefix()}.{offset // (4 * MIB):016x}", b"rot", offset % (4 * MIB))


def test_an_agent_that_claims_success_without_pivoting(lab, ceph, scene):
    def lie(path, forward):
        if path != "/v1/cutovers":
            return forward()
        return 200, json.dumps({
            "kind": "cutover-status", "level": 1, "outcome": "switched", "committed": True, "destination_written": True,
            "overlay_spent": True, "seal": "0", "bytes_written": 0, "pause_ms": 1}).encode()

    with agent_behind_proxy(lab, "agent-a", lie):
        job = lab.wait(scene.start())
    assert job["state"] == "needs-attention"
    assert failed_checks(job) == {"names", "live-xml"}
    assert ceph.exists(scene.image) and ceph.exists(scene.staging())
    assert lab.findings(scene.image)["move-needs-attention"]["severity"] == "critical"

    assert lab.poolshift("forget", scene.move)["state"] == "failed"
    left = [scene.image] + [f"{pool}/{name}" for pool in (scene.pool, scene.other)
                            for name in ceph.names(pool) if scene.move in name]
    assert len(lab.poolshift("repair", *left, "--yes")["repairs"]) == 3
    scene.finish("failed")


def test_a_corrupted_destination_block(lab, ceph, scene):
    with armed(lab, "coordinator", "after-copy") as point:
        scene.start()
        point.reached()
        corrupt(ceph, scene.staging(), WRITTEN + 5 * MIB)
    job = scene.finish("failed")
    assert failed_checks(job) == {"data"}
    assert f"byte {WRITTEN + 5 * MIB}" in job["error"]["message"]


def test_a_corrupted_block_in_a_mirror(lab, ceph, scene):
    with armed(lab, "agent", "before-snapshot-both") as point:
        scene.start("--method", "mirror")
        point.reached()
        corrupt(ceph, scene.staging(), WRITTEN + MIB)
    assert failed_checks(scene.finish("failed")) == {"data"}


@pytest.mark.parametrize("depth, state", [("standard", "complete"), ("full", "failed")])
def test_only_a_full_verification_reads_old_snapshots_again(lab, ceph, image, depth, state):
    ceph.snapshot(image, "old")
    ceph.fill(image, WRITTEN, 8 * MIB)
    with armed(lab, "coordinator", "before-replay-snapshot") as point:
        move = lab.start_move(image, "volumes", "--verify", depth)
        point.reached()
        corrupt(ceph, f"volumes/poolshift-{move}-staging", WRITTEN)
    job = lab.wait(move)
    assert job["state"] == state
    assert state == "complete" or "the snapshot old" in job["error"]["message"]


@pytest.mark.parametrize("method", ["precopy", pytest.param("mirror", marks=pytest.mark.soak)])
def test_a_full_verification_compares_a_snapshot_whenever_it_was_made(lab, ceph, scene, method):
    """A mirror has no first round, and under precopy this snapshot follows the round's comparison."""
    with armed(lab, "coordinator", "before-replay-snapshot") as replaying:
        with armed(lab, "coordinator", "after-compare" if method == "precopy" else "after-plan") as point:
            scene.start("--verify", "full", "--method", method)
            point.reached()
            ceph.snapshot(scene.image, "late")
        replaying.reached()
        corrupt(ceph, scene.staging(), WRITTEN)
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


def test_a_write_to_the_source_after_the_last_diff(lab, ceph, image):
    with armed(lab, "coordinator", "after-publish-destination") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        fenced = f"{image}.poolshift-{move}-source"
        ceph.fill(fenced, 0, 4096)
    job = lab.wait(move)
    assert (job["state"], failed_checks(job)) == ("needs-attention", {"source-unchanged"})

    # The remedy of docs/recovery.md, keeping the source.
    lab.run("rbd", "rename", fast(image), fast(image) + ".diverged")
    lab.run("rbd", "rename", fenced, image)
    lab.poolshift("forget", move)
    written = ceph.read(image, 0, 4096)
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.read(fast(image), 0, 4096) == written
