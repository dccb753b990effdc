"""Moves to another Ceph cluster, which also has the OSDs for an erasure-coded pool."""
import os
import signal
import time
from contextlib import contextmanager

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import until
from scene import assert_proved, fast
from situations import pivot_behind_libvirt, qemu_io, qmp, write_behind_the_fence

pytestmark = pytest.mark.soak


def test_a_type_in_another_cluster_with_the_same_pool_and_name(lab, ceph, second, guests, name):
    image = ceph.create(f"volumes/{name}")
    ceph.fill(image, WRITTEN, 8 * MIB)
    ceph.snapshot(image, "one", protect=True)
    lab.run("rbd", "clone", f"{image}@one", image + "-clone")
    refusal = lab.poolshift("retype", image + "-clone", "--type", "second", status=1)["error"]
    assert refusal["code"] == "parent-unavailable"
    before = ceph.describe(image, start=WRITTEN)
    guest = guests(disk_xml(lab, image)).define().start()

    job = lab.poolshift("retype", image, "--type", "second", "--max-pause", "10s")
    assert_proved(job)
    assert job["destination"] == f"second::{image}" and not ceph.exists(image)
    assert second.describe(image, start=WRITTEN) == before
    assert lab.env["LAB_MON"].split(":")[1] not in guest.xml(persistent=True)
    # The guard tells the two clusters apart by their monitors.
    guest.reboot_hard().check_on(second, image)
    assert lab.poolshift("verify", f"second::{image}")["status"] == "ok"


def test_an_erasure_coded_data_pool(lab, ceph, second, image, defined):
    refusal = lab.poolshift("move", image, "--to", "second::volumes.ec", status=1)["error"]
    assert refusal["code"] == "erasure-coded"
    ceph.snapshot(image, "one")
    before = ceph.describe(image, start=WRITTEN)
    defined.start()

    assert_proved(lab.poolshift("move", image, "--to", "second::volumes",
                                "--data-pool", "volumes.ec", "--max-pause", "10s"))
    defined.check_on(second, fast(image))
    assert second.describe(fast(image), start=WRITTEN) == before
    with second.open(fast(image), read_only=True) as moved:
        assert moved.data_pool_id() == second.cluster.pool_lookup("volumes.ec")
    plan = lab.poolshift("move", f"second::{fast(image)}", "--to", "second::volumes.hdd", "--dry-run")
    assert any("data pool volumes.ec does not carry over" in note for note in plan["notes"])

    # Out of it, and into it again, with the same pool and name.
    drain = lab.poolshift("drain", "second::volumes.ec", "--to", "second::volumes", "--dependents",
                          "--max-pause", "10s")
    assert drain["counts"]["complete"] == 1 and second.data_pool(fast(image)) == "volumes"
    lab.poolshift("purge", "--pool", "second::volumes.ec", "--now", "--yes")
    report = lab.poolshift("safe-to-delete", "second::volumes.ec", status=None)
    assert {one["code"] for one in report["reasons"]} <= {"unknown"}, report
    assert_proved(lab.poolshift("move", f"second::{fast(image)}", "--to", "second::volumes",
                                "--data-pool", "volumes.ec", "--max-pause", "10s"))
    assert second.data_pool(fast(image)) == "volumes.ec" and second.describe(fast(image), start=WRITTEN) == before
    defined.reboot_hard().check_on(second, fast(image))


@pytest.mark.parametrize("kept", ["source", "destination"])
def test_an_operator_keeps_the_image_in_either_cluster(lab, ceph, second, image, defined, kept):
    copied = ceph.digest(image)
    move, written = write_behind_the_fence(lab, ceph, image, "second::volumes")
    lab.poolshift("recover", move, "--keep", kept)
    home, name, digest = (ceph, image, written) if kept == "source" else (second, fast(image), copied)
    assert home.digest(name) == digest and ceph.leftovers(move) == second.leftovers(move) == []
    assert ceph.exists(image) != second.exists(fast(image))
    defined.start_when_admitted().check_on(home, name)


def test_zeros_are_freed_only_where_that_frees_space(lab, second, name):
    for data_pool, written in (("volumes", 3 * MIB), ("volumes.ec", 4 * MIB)):
        image = second.create(f"volumes.hdd/{name}-{data_pool}")
        second.fill(image, 0, 4 * MIB)
        with second.open(image) as opened:
            opened.discard(MIB, MIB)
        job = lab.poolshift("move", f"second::{image}", "--to", "second::volumes", "--data-pool", data_pool)
        assert_proved(job)
        assert job["bytes_copied"] == written


@contextmanager
def crossing(lab, image, point, pause="60s"):
    with armed(lab, "agent", point) as failpoint:
        move = lab.poolshift("retype", image, "--type", "second", "--max-pause", pause, "--detach")["id"]
        failpoint.reached()
        yield move


LATE = range(WRITTEN, WRITTEN + 4 * MIB, MIB // 4)


def make_the_copy_lag(guest, second, copy):
    """As on a slow link, the job has just written to an object of which it lacks other parts."""
    guest.domain().suspend()
    [job] = qmp(guest, "query-jobs")
    qmp(guest, "job-pause", id=job["id"])
    for offset in LATE:
        qemu_io(guest, f"write -P 7 {offset} {MIB // 8}")
    qemu_io(guest, "flush")
    second.corrupt(copy, WRITTEN, b"\7" * 4096)


def has_late_writes(ceph, image):
    return all(ceph.read(image, offset, MIB // 8) == b"\7" * (MIB // 8) for offset in LATE)


def test_a_cancel_makes_a_commit_again_that_has_left_something_out(lab, ceph, second, guests, image):
    guest = guests(disk_xml(lab, image, driver="cache='none'")).define().start()
    with armed(lab, "agent", "after-start-commit") as committing:
        with crossing(lab, image, "before-copy-rest") as move:
            qemu_io(guest, f"write -P 7 {WRITTEN} 4096")
            lab.poolshift("cancel", move, "--detach")
            time.sleep(3)
        committing.reached()
        until(lambda: "ready='yes'" in guest.xml(), "the commit")
        ceph.corrupt(f"volumes.hdd/poolshift-{move}-source", WRITTEN)
    assert lab.wait(move)["state"] == "cancelled"
    guest.check_on(ceph, image)
    assert ceph.read(image, WRITTEN, 4096) == b"\7" * 4096


@pytest.mark.parametrize("end", ["destroy", "kill"])
def test_a_guest_that_ends_while_its_copy_lags_needs_no_operator(lab, ceph, second, guests, image, end):
    ceph.fill(image, WRITTEN, MIB)
    guest = guests(disk_xml(lab, image)).define().start()
    with crossing(lab, image, "before-check-copy") as move:
        make_the_copy_lag(guest, second, f"volumes/poolshift-{move}-staging")
        guest.domain().destroy() if end == "destroy" else os.kill(guest.pid(), signal.SIGKILL)
    assert_proved(lab.wait(move))
    guest.start_when_admitted().check_on(second, fast(image))
    assert has_late_writes(second, fast(image))


def test_a_doubt_about_a_copy_that_lags_says_that_the_source_was_still_open(lab, ceph, second, guests, image):
    ceph.fill(image, WRITTEN, MIB)
    guest = guests(disk_xml(lab, image)).define().start()
    with crossing(lab, image, "after-commit", "3s") as move:
        make_the_copy_lag(guest.alive(20), second, fast(image))
        os.kill(guest.pid(), signal.SIGKILL)
    assert "QEMU still had the source open" in lab.wait(move)["error"]["message"]
    lab.poolshift("recover", move, "--keep", "overlay")
    lab.wait(move)
    guest.start_when_admitted().check_on(ceph, image)
    assert has_late_writes(ceph, image)


def test_a_pivot_by_hand_that_a_dying_libvirtd_has_missed_loses_no_write(lab, second, guests, image):
    guest = guests(disk_xml(lab, image)).define().start()
    with crossing(lab, image, "before-check-copy") as move:
        pivot_behind_libvirt(guest)
        with lab.killed("libvirtd-a"):
            guest.alive(20)
        guest.domain().destroy()
    assert lab.wait(move)["error"]["code"] == "images-diverged"
    lab.poolshift("recover", move, "--keep", "destination")
    assert guest.lost_writes(second, fast(image)) == 0
