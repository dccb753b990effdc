"""Which way the data takes, and what moves share."""
import json
import random
import time

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import COORDINATORS, until
from harness.meters import Leader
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


def test_a_sparse_file_system_stays_on_the_osds_and_its_holes_take_no_room(lab, ceph, name):
    image = ceph.create(f"volumes.hdd/{name}")
    with ceph.open(image) as opened:
        for offset in range(MIB // 2, 128 * MIB, MIB):
            opened.write(random.randbytes(MIB // 8), offset)
    before, leader, room = ceph.describe(image), Leader(lab), ceph.allocated_on_osd()
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert leader.figures()["received-mib"] < 4
    assert ceph.allocated_on_osd() - room < 24 * MIB
    assert ceph.describe(fast(image)) == before


@pytest.mark.parametrize("features", [61, pytest.param(1, marks=pytest.mark.soak)], ids=["map", "no-map"])
def test_each_object_gets_one_look_after_a_new_leader_and_one_on_the_overlay(lab, ceph, guests, name, features):
    count = 4096
    image = ceph.create(f"volumes.hdd/{name}", count * 4096, order=12, features=features, old_format=False)
    ceph.fill(image, 0, count * 4096)
    guests(disk_xml(lab, image)).define().start_paused()
    with armed(lab, "agent", "before-add-overlays") as overlaying, armed(lab, "agent", "after-pivot") as pivoted:
        lab.poolshift("fleet", "maintenance", "enter", "agent-a")
        move = lab.start_move(image, "volumes")
        until(lambda: lab.poolshift("show", move).get("waiting"), "the copy")
        lab.restart(lab.leader())
        with armed(lab, "coordinator", "before-create-overlay") as copied:
            before = ceph.reads_on_osd()
            lab.poolshift("fleet", "maintenance", "exit", "agent-a")
            copied.reached()
            # One look at each side. Checksums would make it four.
            assert 2 <= (ceph.reads_on_osd() - before) / count < 2.3
        overlaying.reached()
        before = ceph.reads_on_osd()
        overlaying.release()
        pivoted.reached()
        assert 1 <= (ceph.reads_on_osd() - before) / count < 1.3
    assert_proved(lab.wait(move))
    until(lambda: move not in lab.run("rados", "-p", "poolshift", "listomapkeys", "poolshift.versions"), "the pruning")


@pytest.mark.soak
def test_the_leader_outlasts_an_osd_that_stalls_for_as_long_as_ceph_takes_to_notice(lab, ceph, image):
    def leaderships():
        return sum(lab.log(name).count("leads, in epoch") for name in COORDINATORS)
    before = leaderships()
    move = lab.start_move(image, "volumes", "--bandwidth", "2M")
    with lab.stalled("osd"):
        time.sleep(25)
    assert_proved(lab.wait(move))
    assert leaderships() == before
