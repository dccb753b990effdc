"""Moves in a lab whose hosts and coordinators each have a link of their own."""
import socket
import time
from contextlib import contextmanager

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import COORDINATORS, NODES, until
from scene import assert_proved, fast


def round_trip(lab, member):
    host, port = lab.url(member).removeprefix("https://").split(":")
    start = time.monotonic()
    socket.create_connection((host, int(port)), timeout=5).close()
    return time.monotonic() - start


def test_a_move_sends_little_over_slow_links_and_a_live_migration_crosses_them(lab, ceph, scene):
    ceph.fill(scene.image, WRITTEN, 48 * MIB)
    scene.remember()
    with lab.shaped(NODES, "rate", 100), lab.shaped(["host-a"], "delay", 10):
        assert round_trip(lab, "agent-a") >= 0.02
        before = sum(map(lab.bytes_to, COORDINATORS))
        scene.start()
        scene.finish()
        assert sum(map(lab.bytes_to, COORDINATORS)) - before < 12 * MIB
    scene.guest.migrate()
    scene.guest.migrate()
    scene.guest.check_on(ceph, scene.image)


def test_a_leader_that_is_cut_off_from_everything_is_replaced(lab, scene):
    with armed(lab, leader := lab.leader(), "after-copy-head") as point:
        scene.start()
        point.reached()
        with lab.partitioned(leader):
            point.release()
            until(lambda: lab.poolshift("fleet", "status", status=None).get("leader", leader) != leader, "a new leader")
            scene.finish()
    lab.await_fleet()


def test_a_host_that_is_cut_off_on_its_overlay_loses_no_write(lab, scene):
    with armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        with lab.partitioned("host-a"):
            point.release()
            until(lambda: lab.poolshift("show", scene.move, status=None).get("waiting"), "the move to miss its host")
    scene.finish()


def test_no_zeros_cross_the_link_to_another_cluster(lab, ceph, second, name):
    image = ceph.create(f"volumes.hdd/{name}")
    with ceph.open(image) as opened:
        opened.write(bytes(128 * MIB), 0)
    for offset in range(0, 128 * MIB, 2 * MIB):
        ceph.fill(image, offset + 64 * 1024, 64 * 1024)
    expected, before = ceph.describe(image), lab.bytes_to("second")
    assert_proved(lab.poolshift("move", image, "--to", "second::volumes"))
    assert 4 * MIB < lab.bytes_to("second") - before < 8 * MIB and second.describe(fast(image)) == expected


@contextmanager
def cut_at(lab, image, role, point):
    with lab.shaped(["second"], "delay", 15), armed(lab, role, point) as failpoint:
        move = lab.poolshift("retype", image, "--type", "second", "--max-pause", "60s", "--detach")["id"]
        failpoint.reached()
        with lab.partitioned("second"):
            failpoint.release()
            yield move
            assert lab.poolshift("show", move)["state"] != "complete"


@pytest.mark.parametrize("role, point, ends", [
    ("coordinator", "before-copy-head", "complete"), ("coordinator", "before-create-overlay", "complete"),
    ("agent", "before-copy-rest", "complete"), ("agent", "before-publish", "complete"),
    ("agent", "after-unpublish", "complete"), ("agent", "before-check-copy", "complete"),
    ("agent", "after-check-copy", "complete"), ("agent", "before-check-copy", "cancelled")])
def test_a_cut_between_clusters_holds_no_guest_before_its_switch(lab, ceph, second, guests, image, role, point, ends):
    guest = guests(disk_xml(lab, image)).define().start()
    with cut_at(lab, image, role, point) as move:
        if ends == "cancelled":
            lab.poolshift("cancel", move, "--detach")
        for _ in range(8):
            time.sleep(1)
            guest.alive()
    if ends == "cancelled":
        assert lab.wait(move)["state"] == ends
        guest.check_on(ceph, image)
    else:
        assert_proved(lab.wait(move))
        guest.check_on(second, fast(image))


def test_a_back_out_during_a_cut_holds_no_guest_whose_other_disk_has_a_job(lab, ceph, second, guests, name):
    images = [ceph.create(f"volumes.hdd/{name}-{index}", WRITTEN) for index in range(2)]
    disks = "".join(disk_xml(lab, one, f"vd{letter}", driver="cache='none'") for one, letter in zip(images, "ab"))
    guest = guests(disks, arguments="disks=2").define().start()
    guest.patience = 10
    with armed(lab, "agent", "before-check-copy") as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "second::volumes", "--max-pause", "10s",
                              "--detach")["id"]
        point.reached()
        assert guest.xml().count("<mirror") == 1
        lab.poolshift("cancel", batch, "--detach")
        time.sleep(3)
        with lab.partitioned("second"):
            point.release()
            # The agent's calls for the first disk take most of this to fail.
            for _ in range(80):
                time.sleep(1)
                guest.alive()
    assert lab.wait(batch)["state"] == "cancelled"
    assert guest.images() == images and [guest.lost_writes(ceph, image) for image in images] == [0, 0]


@pytest.mark.parametrize("role, point", [("agent", "before-pivot"), ("coordinator", "before-remove-overlay")])
def test_a_cut_between_the_clusters_loses_nothing_from_the_switch_on(lab, second, guests, image, role, point):
    guest = guests(disk_xml(lab, image)).define().start()
    with cut_at(lab, image, role, point) as move:
        time.sleep(8)
    assert_proved(lab.wait(move))
    guest.check_on(second, fast(image))
