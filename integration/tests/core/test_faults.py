"""Processes die or stall, messages go astray, disks fill, and operators interfere."""
import json
import os
import random
import re
import signal
import time
from collections import Counter

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN
from harness.lab import COORDINATORS, request, until
from harness.proxy import agent_behind_proxy
from scene import warns_of_stop
from situations import held


soak = pytest.mark.soak


def test_a_dead_agents_guest_is_resumed_and_the_next_agent_goes_on_without_any_coordinator(lab, scene):
    with armed(lab, "agent", "after-suspend", "kill") as point:
        scene.start()
        point.reached()
    with lab.killed(*COORDINATORS):
        until(lambda: scene.guest.state() == "running", "the end of the suspension")
        lab.control("start", "agent-a")
        until(lambda: scene.guest.images() == [scene.destination], "the switch")
        scene.guest.alive()
    assert scene.finish()["cutover_attempts"] == 1


def test_an_agent_finishes_its_cutover_after_every_coordinator_has_died(lab, scene):
    with held(lab, scene, "agent", "after-add-overlays") as point, lab.killed(*COORDINATORS):
        point.release()
        until(lambda: scene.guest.images() == [scene.destination], "the switch")
        scene.guest.alive()
    scene.finish()


@pytest.mark.parametrize("point", ["after-suspend", "after-add-overlays", "after-start-copy", "after-pivot"])
def test_libvirtd_is_killed(lab, scene, point):
    with held(lab, scene, "agent", point) as reached, lab.killed("libvirtd-a"):
        reached.release()
    scene.finish()


@soak
@pytest.mark.parametrize("point, method", [
    ("after-commit", "precopy"), ("after-commit", "mirror"), ("after-pivot", "precopy"),
    ("before-check-copy", "mirror"), ("after-fence", "precopy")])
def test_qemu_is_killed(lab, scene, point, method):
    with held(lab, scene, "agent", point, "--method", method):
        os.kill(scene.guest.pid(), signal.SIGKILL)
    assert warns_of_stop(scene.finish(running=False)["notes"], scene.guest)


@soak
@pytest.mark.parametrize("role, point", [("agent", "before-copy-rest"), ("agent", "before-commit"),
                                         ("coordinator", "before-copy-head")])
def test_the_osd_is_killed(lab, scene, role, point):
    with held(lab, scene, role, point) as reached, lab.killed("osd"):
        reached.release()
    scene.finish()


@soak
@pytest.mark.parametrize("victim, seconds", [
    ("agent-a", 2), ("libvirtd-a", 2), ("qemu", 2), ("osd", 2),
    *((victim, 40) for victim in ("agent-a", "libvirtd-a", "osd"))])
def test_a_process_stalls_in_the_cutover(lab, scene, victim, seconds):
    pid = scene.guest.pid() if victim == "qemu" else int(lab.control("pid", victim))
    with held(lab, scene, "agent", "after-add-overlays", "--max-pause", "1s"):
        os.kill(pid, signal.SIGSTOP)
    time.sleep(seconds)
    os.kill(pid, signal.SIGCONT)
    scene.finish()


@pytest.mark.parametrize("method, lapses", [("precopy", False), pytest.param("precopy", True, marks=soak),
                                            pytest.param("mirror", True, marks=soak)])
def test_a_qemu_that_stalls_at_the_fence_keeps_its_lock(lab, ceph, scene, method, lapses):
    [qemu], owners = ceph.watchers(scene.image), ceph.lock_owners(scene.guest.alive() and scene.image)
    with held(lab, scene, "agent", "before-fence", "--method", method) as point, scene.guest.stalled():
        point.release()
        until(lambda: not ceph.exists(scene.image), "the fence")
        if lapses:
            until(lambda: not ceph.watchers(scene.fenced()), "the watch to lapse")
            time.sleep(10)
        assert ceph.lock_owners(scene.fenced()) == owners != [] and not ceph.blocklisted(qemu)
    scene.finish()


@pytest.mark.parametrize("point, method", [
    ("after-suspend", "precopy"), ("after-commit", "precopy"), ("before-pivot", "precopy"),
    ("after-commit", "mirror")])
def test_someone_resumes_the_guest(lab, scene, point, method):
    with held(lab, scene, "agent", point, "--method", method):
        scene.guest.domain().resume()
        scene.guest.alive()
    scene.finish()


@soak
@pytest.mark.parametrize("point, method", [("after-start-copy", "precopy"), ("after-commit", "precopy"),
                                           ("after-start-copy", "mirror"), ("after-commit", "mirror")])
def test_someone_resumes_the_guest_and_aborts_the_job(lab, scene, point, method):
    with held(lab, scene, "agent", point, "--method", method):
        scene.guest.domain().resume()
        scene.guest.alive().domain().blockJobAbort("vda")
        scene.guest.alive()
    assert scene.finish()["cutover_attempts"] == 2


def test_a_guest_that_someone_saves_while_suspended_comes_back_running(lab, scene):
    with held(lab, scene, "agent", "after-suspend"):
        scene.guest.domain().managedSave()
    scene.finish(running=False)


def test_nobody_can_open_the_source_while_a_mirror_is_compared(lab, ceph, scene):
    with held(lab, scene, "agent", "before-check-copy", "--method", "mirror"):
        assert not ceph.exists(scene.image)
    scene.finish()


def test_requests_and_replies_are_dropped_and_repeated(lab, scene):
    seen, dice = Counter(), random.Random(1)

    def meddle(path, forward):
        seen[path] += 1
        if path != "/v1/cutovers" and not scene_has_started:
            return forward()
        # The other paths have several callers, and by turns one of them could get every loss.
        fate = seen[path] % 3 if path == "/v1/cutovers" else dice.randrange(3)
        if fate == 1:
            return None
        forward()
        return forward() if fate == 0 else None

    scene_has_started = False
    with agent_behind_proxy(lab, "agent-a", meddle):
        # A plan asks the agent several things in a row, and would seldom get all of its answers.
        with held(lab, scene, "coordinator", "before-create-destination"):
            scene_has_started = True
        assert scene.finish()["cutover_attempts"] == 1
    assert seen["/v1/cutovers"] >= 3


def test_the_destination_pool_fills(lab, ceph, scene):
    with lab.reloaded("full_percent = 100\n"), held(lab, scene, "coordinator", "before-copy-head") as point, \
            ceph.quota(scene.other, 1):
        until(lambda: ceph.is_full(scene.other), "the pool to be full")
        point.release()
        assert lab.wait(scene.move)["error"]["code"] == "no-space"
    scene.finish("failed")


@pytest.fixture
def small_agent_disk(lab):
    state = lab.dir / "agent-a"
    with lab.killed("agent-a"):
        lab.run("mount", "-t", "tmpfs", "-o", "size=1m", "poolshift-lab", state)
    yield state / "filler"
    with lab.killed("agent-a"):
        lab.run("umount", state)


@pytest.mark.parametrize("point", ["after-start-copy", "after-commit"])
def test_the_agents_disk_fills_and_the_guest_is_resumed_all_the_same(lab, scene, small_agent_disk, point):
    with held(lab, scene, "agent", point):
        assert "No space" in lab.attempt("dd", "if=/dev/zero", f"of={small_agent_disk}").stderr
    until(lambda: scene.guest.state() == "running", "the guest to be resumed")
    until(lambda: "No space" in json.dumps(lab.poolshift("show", scene.move)), "the job to say why it waits")
    small_agent_disk.unlink()
    scene.finish()


@pytest.mark.parametrize("method", ["precopy", "mirror"])
def test_cancel_works_until_the_commit_point_and_says_so_after_it(lab, scene, method):
    with held(lab, scene, "agent", "after-start-copy", "--method", method):
        lab.poolshift("cancel", scene.move, "--detach")
        # The coordinator's next poll, at most a second away, takes it to the agent.
        time.sleep(2.5)
    scene.finish("cancelled")
    with held(lab, scene, "agent", "after-commit", "--method", method):
        until(lambda: not lab.poolshift("show", scene.move)["cancellable"], "the commit to be known")
        assert "commit point" in lab.poolshift("cancel", scene.move, status=1)["error"]["message"]
    scene.finish()


def test_a_stalled_leader_is_replaced_and_can_change_nothing_when_it_wakes(lab, ceph, scene):
    old = lab.leader()
    with held(lab, scene, "coordinator", "before-copy-head") as point:
        with lab.stalled(old):
            started = time.monotonic()
            assert lab.leader() != old
            print(f"a standby led after {time.monotonic() - started:.1f} s")
            job = scene.finish()
            assert not next(one for one in lab.poolshift("fleet", "status")["members"] if one["name"] == old)["online"]
            # What the old leader was about to copy is now stale.
            ceph.fill(scene.image, WRITTEN, 8 * MIB)
            scene.remember()
            point.release()
        until(lambda: f'job={scene.move} message="left for the next leader' in lab.log(old), "it to give up")
    assert lab.poolshift("show", scene.move) == job
    assert ceph.describe(scene.image, start=WRITTEN) == scene.expected
    status, _, reply = request(lab.identity(old), "POST", lab.url("agent-a") + "/v1/inventory", "{}",
                               Poolshift_Epoch="1")
    assert (status, reply["error"]["code"]) == (409, "stale-epoch")
    until(lambda: all(one["online"] for one in lab.poolshift("fleet", "status")["members"]), "it to stand by")


@soak
def test_a_leader_stalled_in_mid_copy_is_blocklisted(lab, ceph, scene):
    old = lab.leader()
    with held(lab, scene, "coordinator", "after-checkpoint", "--bandwidth", "8M") as point:
        [copier] = ceph.watchers(scene.staging())
        with lab.stalled(old):
            scene.finish()
            assert copier in lab.run("ceph", "osd", "blocklist", "ls")
            point.release()
    scene.guest.check_on(ceph, scene.image)


def test_a_leader_that_is_deposed_while_it_plans_refuses_nothing(lab, image):
    leader = lab.leader()
    epoch = int(re.findall(r"leads, in epoch (\d+)", lab.log(leader))[-1])
    # As its successor's first call would.
    request(lab.identity(leader), "POST", lab.url("agent-a") + "/v1/health", "{}", poolshift_epoch=str(epoch + 1))
    try:
        status, _, reply = lab.post(lab.url(leader) + "/v1/plans", json.dumps({"source": image, "to": "volumes"}))
    finally:
        lab.restart(leader)
    assert (status, reply["error"]["code"]) == (503, "not-leader")
    until(lambda: lab.attempt("poolshift", "move", image, "--to", "volumes", "--dry-run").returncode == 0, "a plan")
    lab.await_fleet()
