"""A move leaves the cluster room, and tells the truth about a cluster that changes around it."""
import json
import time
from contextlib import contextmanager

import pytest
import rbd

from harness.ceph import MIB
from harness.failpoints import armed
from harness.lab import until
from scene import assert_proved, fast


@contextmanager
def nearfull_at(ceph, ratio=0.0001):
    def flagged():
        return "nearfull" in json.dumps(ceph.command("osd pool ls", detail="detail"))
    ceph.command("osd set-nearfull-ratio", ratio=ratio)
    try:
        yield
        # Or the OSD's report would come during a later test.
        until(lambda: ratio > 0.0001 or flagged(), "the OSD to report", slowest=1)
    finally:
        ceph.command("osd set-nearfull-ratio", ratio=0.85)
        until(lambda: not flagged(), "room", slowest=1)


def promising(ceph, name, count):
    """Images whose moves are promised 4 GiB each, though they hold little."""
    images = [ceph.create(f"volumes.hdd/{name}-{index}", 4096 * MIB, order=25) for index in range(count)]
    for image in images:
        with ceph.open(image) as opened:
            for offset in range(0, opened.size(), 32 * MIB):
                opened.write(b"x", offset)
    return images


def test_moves_are_planned_against_the_room_below_nearfull_and_against_each_other(lab, ceph, name, refused):
    one, other = promising(ceph, name, 2)
    stats = ceph.command("df")["stats"]
    with nearfull_at(ceph, (stats["total_used_raw_bytes"] + 6500 * MIB) / stats["total_bytes"]):
        plan = lab.poolshift("move", one, other, "--to", "volumes", "--dry-run", status=1)
        assert [entry["state"] for entry in plan["entries"]] == ["planned", "refused"]
        with armed(lab, "coordinator", "before-create-destination") as point:
            move = lab.start_move(one, "volumes")
            point.reached()
            error = lab.poolshift("move", other, "--to", "volumes", status=1)["error"]
            assert error["code"] == "no-space" and "nearfull, beside what other moves need" in error["message"]
            lab.poolshift("cancel", move, "--detach")
        lab.wait(move)
    with nearfull_at(ceph):
        assert "0 B until an OSD is nearfull" in refused("no-space", source=other)
    ceph.erase(name)


def test_a_copy_waits_while_an_osd_is_nearfull(lab, ceph, image):
    move = lab.start_move(image, "volumes", "--bandwidth", "128K")
    until(lambda: lab.poolshift("show", move)["bytes_copied"], "the copy")
    with nearfull_at(ceph):
        until(lambda: lab.poolshift("show", move).get("waiting", {}).get("code") == "pool-full", "it to wait", 30, 1)
    lab.poolshift("limit", move, "--bandwidth", "0")
    assert_proved(lab.wait(move))


def test_a_mirror_backs_out_when_an_osd_is_nearfull(lab, ceph, scene):
    scene.start("--method", "mirror", "--bandwidth", "64K")
    until(lambda: "<mirror" in scene.guest.xml(), "the mirror")
    with nearfull_at(ceph):
        assert "nearfull" in scene.finish("failed")["error"]["message"]


@pytest.fixture
def new_pool(lab, name):
    lab.run("ceph", "osd", "pool", "create", name, "1")
    lab.run("rbd", "pool", "init", name)
    yield name
    lab.run("ceph", "osd", "pool", "rm", name, name, "--yes-i-really-really-mean-it")


@contextmanager
def granted(ceph, *pools):
    [user] = ceph.command("auth get", entity="client.poolshift")

    def set_caps(osd):
        ceph.command("auth caps", entity="client.poolshift", caps=["mon", user["caps"]["mon"], "osd", osd])
    set_caps(user["caps"]["osd"] + "".join(f", profile rbd pool={pool}" for pool in pools))
    try:
        yield
    finally:
        set_caps(user["caps"]["osd"])


def test_a_pool_can_be_drained_as_soon_as_it_is_granted(lab, ceph, image, new_pool):
    ceph.create(f"{new_pool}/{new_pool}-own")
    lab.poolshift("move", image, "--to", "volumes")
    with granted(ceph, new_pool):
        batch = lab.poolshift("drain", new_pool, "--to", "volumes")
        lab.poolshift("purge", batch["id"], "--now", "--yes")
    assert batch["state"] == "complete"


def test_a_pool_that_is_renamed_is_not_taken_for_gone(lab, ceph, new_pool):
    image = ceph.create(f"{new_pool}/{new_pool}")
    with granted(ceph, new_pool):
        with armed(lab, "coordinator", "after-copy-head") as point:
            move = lab.start_move(image, "volumes")
            point.reached()
            lab.run("ceph", "osd", "pool", "rename", new_pool, "renamed")
            time.sleep(2)
        try:
            why = until(lambda: lab.poolshift("show", move).get("waiting"), "it to wait", 20)
        finally:
            lab.run("ceph", "osd", "pool", "rename", "renamed", new_pool)
        assert why["code"] == "pool-renamed"
        assert_proved(lab.wait(move))
        # The volume passes through the pool once more, so that one source leads to another there.
        lab.poolshift("move", f"volumes/{new_pool}", "--to", new_pool)
        last = lab.poolshift("move", image, "--to", "volumes.hdd")["id"]
    lab.run("ceph", "osd", "pool", "rename", new_pool, "renamed")
    try:
        assert lab.poolshift("purge", move, "--now", "--yes", status=1)["sources"][0]["failed"]
        with granted(ceph, "renamed"):
            for one in (last, move):
                assert lab.poolshift("purge", one, "--now", "--yes")["sources"][0]["removed"]
        assert lab.run("rbd", "trash", "ls", "renamed") == ""
    finally:
        lab.run("ceph", "osd", "pool", "rename", "renamed", new_pool)


def test_any_name_that_ceph_allows_is_stored_and_read_back(lab, ceph, image, name, tmp_path):
    odd = [f"{name}{end}" for end in ("\ttab", " ", "\x1b[2J", "@x", "/x", "x" * 300)]
    with ceph.pool("volumes.hdd") as pool:
        for one in odd:
            rbd.RBD().create(pool, one, MIB)
    try:
        batch = lab.poolshift("drain", "volumes.hdd", "--to", "volumes", "--match", name + "*", status=1)
        assert {one["source"]: one["state"] for one in batch["entries"]} == {
            image: "complete", **{f"volumes.hdd/{one}": "refused" for one in odd}}
        for form in ("table", "csv"):
            shown = lab.run("poolshift", "show", batch["id"], "--format", form)
            assert "\\x09tab" in shown and "\x1b" not in shown
        lab.poolshift("state", "backup", tmp_path / "backup")
        assert lab.poolshift("undo", batch["id"])["state"] == "complete" and not ceph.exists(fast(image))
    finally:
        ceph.erase(name)
