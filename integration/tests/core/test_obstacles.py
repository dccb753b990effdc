"""An obstacle never costs the copy, and never holds the guest."""
import os
import signal
import time
from contextlib import contextmanager

import libvirt
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import COORDINATORS, until
from scene import assert_proved, fast, fenced
from situations import held

soak = pytest.mark.soak


@pytest.mark.parametrize("method, point", [("precopy", "before-commit"), ("mirror", "after-suspend"),
                                           pytest.param("mirror", "before-commit", marks=soak)])
def test_the_watchdog_needs_neither_ceph_nor_a_coordinator(lab, scene, method, point):
    with held(lab, scene, "agent", point, "--method", method, "--max-pause", "2s"):
        with lab.stalled("mon"), lab.stalled(COORDINATORS[0]), lab.stalled(COORDINATORS[1]), \
                lab.stalled(COORDINATORS[2]):
            until(lambda: scene.guest.state() == "running", "the guest to be resumed")
    assert scene.finish()["cutover_attempts"] == 1


@soak
@pytest.mark.parametrize("victim", ["mon", "osd"])
def test_ceph_stalls_in_the_last_suspension(lab, scene, victim):
    with held(lab, scene, "agent", "before-commit", "--max-pause", "2s") as point, lab.stalled(victim):
        point.release()
        until(lambda: scene.guest.state() == "running", "the guest to be resumed", 10)
        time.sleep(40)
        assert scene.guest.state() == "running"
    scene.finish()


@contextmanager
def pool_down(ceph, pool):
    """Its placement groups have no OSD left, while the other pools go on."""
    ceph.command("osd crush add-bucket", name="nowhere", type="root")
    ceph.command("osd crush rule create-replicated", name="nowhere", root="nowhere", type="osd")
    ceph.command("osd pool set", pool=pool, var="crush_rule", val="nowhere")
    try:
        yield
    finally:
        ceph.command("osd pool set", pool=pool, var="crush_rule", val="replicated_rule")


@soak
@pytest.mark.parametrize("method, point", [("mirror", "before-commit"), ("precopy", "before-copy-rest")])
def test_the_destinations_pool_is_down(lab, ceph, scene, method, point):
    with held(lab, scene, "agent", point, "--method", method, "--max-pause", "5s") as reached, \
            pool_down(ceph, scene.other):
        time.sleep(2)
        reached.release()
        until(lambda: scene.guest.state() == "running", "the guest to be resumed", 10)
        if method == "precopy":
            time.sleep(35)
            scene.guest.alive()
    scene.finish()


@soak
def test_a_stopped_guest_starts_in_its_cutover_while_the_destinations_pool_is_down(lab, ceph, scene):
    scene.guest.domain().destroy()
    with held(lab, scene, "coordinator", "before-copy-final"), pool_down(ceph, scene.other):
        time.sleep(2)
        scene.guest.start()
    scene.finish()


def test_another_block_job_is_waited_out_with_the_copy_kept(lab, scene, tmp_path):
    domain = scene.guest.domain()
    with held(lab, scene, "coordinator", "after-copy-head"):
        domain.blockCopy("vda", f"<disk type='file'><source file='{tmp_path}/copy'/></disk>",
                         flags=libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB)
    until(lambda: lab.poolshift("show", scene.move).get("waiting", {}).get("code") == "block-job", "it to wait")
    domain.blockJobAbort("vda")
    assert "backing-out" not in [change["state"] for change in scene.finish()["timeline"]]


@pytest.fixture
def small_pool(lab, ceph, name):
    """Of the three pools that the lab's users may write to, the one that it does not have."""
    lab.run("ceph", "osd", "pool", "create", "volumes.ec", "1")
    lab.run("rbd", "pool", "init", "volumes.ec")
    # The tests' own client may still know an earlier pool of that name.
    ceph.cluster.wait_for_latest_osdmap()
    # The monitors answer for a pool's quota only once the manager has reported on that pool.
    until(lambda: "volumes.ec" in [pool["name"] for pool in ceph.command("df")["pools"]], "the pool's statistics")
    yield "volumes.ec"
    lab.run("ceph", "osd", "pool", "rm", "volumes.ec", "volumes.ec", "--yes-i-really-really-mean-it")


def test_a_quota_counts_as_ceph_counts_it(lab, ceph, small_pool, name):
    """Ceph counts an object's holes too, and holds every writer of the pool once the quota is reached."""
    sparse = ceph.create(f"{small_pool}/{name}-sparse")
    for end in range(4 * MIB, 101 * MIB, 4 * MIB):
        ceph.fill(sparse, end - 4096, 4096)
    image = ceph.create(f"volumes/{name}")
    ceph.fill(image, 0, 32 * MIB)
    until(lambda: ceph.toward_quota(small_pool) >= 100 * MIB, "Ceph's statistics")
    move = "move", image, "--to", small_pool
    for of, left in (("bytes", 16 * MIB), ("objects", 4)):
        with ceph.quota(small_pool, ceph.toward_quota(small_pool, of) + left, of):
            assert lab.poolshift(*move, "--dry-run", status=1)["error"]["code"] == "no-space"
    with ceph.quota(small_pool, 200 * MIB):
        assert_proved(lab.poolshift(*move))


def test_a_pool_at_its_quota_can_be_emptied(lab, ceph, guests, small_pool, name):
    images = [ceph.create(f"{small_pool}/{name}-{index}") for index in range(3)]
    for image in images:
        ceph.fill(image, WRITTEN, (8 if image == images[2] else 48) * MIB)
        ceph.snapshot(image, "kept")
    before = [ceph.describe(image, start=WRITTEN) for image in images]
    stopped, running = guests(disk_xml(lab, images[1])).define(), guests(disk_xml(lab, images[2])).define().start()
    with lab.reloaded('deferment = "0s"\n'), ceph.quota(small_pool, 90 * MIB):
        until(lambda: ceph.is_full(small_pool), "the pool to be full")
        batch = lab.poolshift("drain", small_pool, "--to", "volumes", "--detach")["id"]
        until(lambda: lab.poolshift("show", batch)["counts"]["complete"] == 2, "the first two")
        # The running guest's writes hang in that pool, until the others' space is free.
        lab.poolshift("purge")
        assert lab.poolshift("wait", batch, "--timeout", "100s")["state"] == "complete"
        lab.poolshift("purge")
    moved = [image.replace(small_pool, "volumes") for image in images]
    assert [ceph.describe(image, start=WRITTEN) for image in moved] == before
    assert ceph.names(small_pool) == ceph.trash(small_pool) == [] and stopped.images() == [moved[1]]
    running.check_on(ceph, moved[2])


@soak
def test_an_overlay_that_the_full_source_pool_cannot_take_is_merged_into_the_destination(
        lab, ceph, guests, small_pool, name):
    image = ceph.create(f"{small_pool}/{name}")
    ceph.fill(image, WRITTEN, 8 * MIB)
    guest = guests(disk_xml(lab, image)).define().start()
    with ceph.quota(small_pool, 200 * MIB), armed(lab, "agent", "before-merge-forward", "kill") as merging:
        with armed(lab, "agent", "before-copy-rest") as point:
            move = lab.start_move(image, "volumes")
            point.reached()
            assert guest.images()[0] == f"volumes/poolshift-{move}-overlay-1"
            os.kill(guest.alive(200).pid(), signal.SIGKILL)
            ceph.command("osd pool set-quota", pool=small_pool, field="max_bytes", val="1")
            until(lambda: ceph.is_full(small_pool), "the pool to be full")
        lab.control("kill", merging.reached())
        lab.control("start", "agent-a")
        assert_proved(lab.wait(move))
    guest.start().check_on(ceph, f"volumes/{name}")


def test_on_a_full_cluster_jobs_can_be_seen_cancelled_and_purged(lab, ceph, image, name):
    retired = ceph.create(f"volumes.hdd/{name}-retired")
    ceph.fill(retired, 0, 4 * MIB)
    with lab.reloaded('deferment = "0s"\n'):
        done = lab.poolshift("move", retired, "--to", "volumes")["id"]
    move = lab.start_move(image, "volumes", "--bandwidth", "64K")
    until(lambda: lab.poolshift("show", move)["bytes_copied"], "the copy")
    lab.poolshift("pause", move)
    ratios = {"nearfull": 0.85, "backfillfull": 0.9, "full": 0.95}
    for kind in ratios:
        ceph.command(f"osd set-{kind}-ratio", ratio=0.00001)
    try:
        until(lambda: ceph.is_full("poolshift"), "the cluster to be full")
        lab.restart(lab.leader())
        assert move in [job["id"] for job in lab.poolshift("list")["moves"]]
        assert lab.poolshift("cancel", move)["state"] == lab.poolshift("show", move)["state"] == "cancelled"
        assert [one["removed"] for one in lab.poolshift("purge")["sources"] if one["move"] == done] == [True]
    finally:
        for kind, ratio in ratios.items():
            ceph.command(f"osd set-{kind}-ratio", ratio=ratio)
        until(lambda: not ceph.is_full("poolshift"), "the cluster to take writes")
    assert ceph.leftovers(move) == []


@soak
def test_with_the_journal_out_of_reach_the_cli_names_that_cause(lab, ceph):
    with pool_down(ceph, "poolshift"):
        until(lambda: lab.attempt("poolshift", "list").returncode == 3, "the leader to step down", 120)
        assert "no coordinator can lead: cannot" in lab.poolshift("list", status=3)["error"]["message"]
    until(lambda: lab.attempt("poolshift", "list").returncode == 0, "a leader", 120)


@pytest.mark.parametrize("delay, heavy", [(40, 0), pytest.param(100, 0, marks=soak), pytest.param(100, 4, marks=soak)])
def test_a_move_finishes_on_a_slow_cluster(lab, ceph, guests, image, delay, heavy):
    guest = guests(disk_xml(lab, image), arguments=f"heavy={heavy} kib=64").define().start()
    with lab.slow(delay):
        assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    guest.check_on(ceph, fast(image))


@pytest.mark.parametrize("ending", ["complete", pytest.param("cancelled", marks=soak)])
def test_flat_out_writers_are_neither_slowed_nor_able_to_hold_a_move_up(lab, ceph, guests, image, ending):
    guest = guests(disk_xml(lab, image, driver="cache='none'"), arguments="heavy=4 kib=64").define().start()
    with armed(lab, "agent", "before-copy-rest") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        assert "<iotune>" not in guest.xml() and ceph.snapshots(fenced(image, move)) == []
        if ending == "cancelled":
            lab.poolshift("cancel", move, "--detach")
            time.sleep(5)
    assert lab.wait(move)["state"] == ending
    guest.check_on(ceph, fast(image) if ending == "complete" else image)
