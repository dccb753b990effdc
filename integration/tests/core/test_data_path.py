"""Which way the data takes, and what moves share."""
import json

import pytest

from harness.ceph import MIB
from harness.contenders import Leader
from harness.failpoints import armed
from scene import assert_proved, fast


@pytest.mark.parametrize("clone", [False, True], ids=["plain", "clone"])
def test_the_osds_copy_and_little_passes_through_the_coordinator(lab, ceph, name, clone):
    image = f"volumes.hdd/{name}"
    if clone:
        parent = ceph.create(f"{image}-parent")
        ceph.fill(parent, 0, 64 * MIB)
        ceph.snapshot(parent, "base", protect=True)
        lab.run("rbd", "clone", parent + "@base", image)
    else:
        ceph.create(image)
    ceph.fill(image, 0, 64 * MIB)
    ceph.snapshot(image, "one")
    ceph.fill(image, 32 * MIB, 64 * MIB)
    with ceph.open(image) as opened:
        opened.discard(33 * MIB, MIB)
    before, leader = ceph.describe(image), Leader(lab)
    job = lab.poolshift("move", image, "--to", "volumes")
    assert leader.figures()["received-mib"] < 8
    assert_proved(job)
    assert job["bytes_copied"] == 127 * MIB and ceph.describe(fast(image)) == before
    assert lab.attempt("rbd", "object-map", "check", fast(image)).stderr.count("marked as") == 0


def test_a_write_cache_on_the_destination_leaves_nothing_to_land_on_the_osds_copy(lab, ceph, name):
    parent, image = ceph.create(f"volumes.hdd/{name}-parent"), f"volumes.hdd/{name}"
    ceph.fill(parent, 0, 16 * MIB)
    ceph.snapshot(parent, "base", protect=True)
    lab.run("rbd", "clone", parent + "@base", image, "--stripe-unit", "1M", "--stripe-count", 2)
    ceph.fill(image, 0, 16 * MIB)
    ceph.snapshot(image, "one")
    before = ceph.describe(image)
    with ceph.overridden("volumes", rbd_cache="true", rbd_cache_policy="writeback", rbd_cache_max_dirty_age="60",
                         rbd_cache_writethrough_until_flush="false"):
        assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.describe(fast(image)) == before


def test_a_tenants_limit_does_not_hold_the_move_and_reaches_the_copy(lab, ceph, name):
    image = ceph.create(f"volumes.hdd/{name}")
    ceph.fill(image, 0, 32 * MIB)
    ceph.snapshot(image, "one")
    ceph.fill(image, MIB, MIB)
    before = ceph.describe(image)
    # At this rate librbd would read for hours.
    lab.run("rbd", "config", "image", "set", image, "rbd_qos_bps_limit", 4096)
    assert_proved(lab.wait(lab.start_move(image, "volumes", "--verify", "full")))
    assert lab.run("rbd", "config", "image", "get", fast(image), "rbd_qos_bps_limit").strip() == "4096"
    lab.run("rbd", "config", "image", "remove", fast(image), "rbd_qos_bps_limit")
    assert ceph.describe(fast(image)) == before


def test_a_connection_goes_on_to_the_next_move_and_a_successor_still_fences_it(lab, ceph, name):
    for index in range(2):
        ceph.fill(ceph.create(f"volumes.hdd/{name}-{index}"), 0, MIB)

    def last_connection():
        records = [json.loads(json.loads(line)["text"])
                   for line in lab.run("poolshift", "state", "backup", "-").splitlines()[1:-1]]
        [client] = [client for one in records if one.get("batch") == batch and one.get("state") == "copying"
                    for client in one["clients"]]
        return client["address"]
    with lab.reloaded("max_moves = 1\n"), armed(lab, leader := lab.leader(), "before-copy-head") as point:
        batch = lab.poolshift("drain", "volumes.hdd", "--to", "volumes", "--match", name + "-*", "--detach")["id"]
        point.reached()
        first = last_connection()
        with armed(lab, leader, "before-trash-source") as ending:
            point.release()
            ending.reached()
            point.rearm()
        point.reached()
        assert last_connection() == first and not ceph.blocklisted(first)
        with lab.killed(leader):
            assert lab.wait(batch)["state"] == "complete"
            assert ceph.blocklisted(first)
