"""Moves in a lab whose hosts and coordinators each have a link of their own."""
import socket
import time

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN
from harness.lab import COORDINATORS, NODES, until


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
