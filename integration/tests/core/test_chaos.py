"""That integration/chaos can pass, and that it can fail."""
import json
import subprocess

import pytest

from harness.lab import AGENTS, ROOT, until
from harness.schedule import KINDS, Schedule

CHAOS = ROOT / "integration/chaos"


def test_a_seed_always_gives_the_same_schedule_and_twelve_cover_every_scene_and_fault():
    def moves(seed):
        schedule = Schedule(seed, list(KINDS))
        return [schedule.next_move() for _ in range(8)]
    assert moves(5) == moves(5) != moves(17)
    schedules = [Schedule(seed, list(KINDS)) for seed in range(1, 13)]
    assert len({(one.workload, one.disks > 1, one.slow_ms) for one in schedules}) == 10
    assert {(move.method, move.in_place) for seed in range(1, 13) for move in moves(seed)} == {
        ("precopy", False), ("precopy", True), ("mirror", False)}
    blows = [blow for seed in range(1, 13) for move in moves(seed) for blow in move.blows]
    assert {fault.kind for blow in blows for fault in blow.faults} == KINDS.keys()
    assert {len(blow.faults) for blow in blows} == {1, 2}


@pytest.mark.soak
def test_a_cut_loses_what_an_agent_and_the_coordinators_send_each_other(lab):
    with lab.cut_off("agent-b"):
        until(lambda: not lab.members()["agent-b"]["online"], "its heartbeats to be missed")
        assert lab.members()["agent-a"]["online"]
    lab.await_fleet()


@pytest.mark.soak
def test_ext4_on_two_disks_outlives_deaths_of_qemu_and_its_host(lab):
    output = subprocess.check_output([CHAOS, *"--seed 2 --faults 4 --only kill-qemu host-death".split()], env=lab.env,
                                     text=True)
    tally = json.loads(output.rpartition("all passed:")[2])
    assert tally["faults"] >= 4 and tally["on an overlay"] > 0


@pytest.mark.soak
@pytest.mark.parametrize("seed", [2, 3], ids=["ext4", "blocks"])
def test_an_agent_that_drops_the_overlay_of_a_dead_guest_is_caught(lab, seed):
    links = [lab.dir / "programs" / agent for agent in AGENTS]
    links[0].parent.mkdir(exist_ok=True)
    try:
        for link in links:
            link.unlink(missing_ok=True)
            link.symlink_to(ROOT / "build/broken")
        lab.restart(*AGENTS)
        lab.await_fleet()
        result = lab.attempt(CHAOS, "--seed", seed, "--faults", 12, "--only", "kill-qemu")
    finally:
        for link in links:
            link.unlink()
        lab.restart(*AGENTS)
        lab.await_fleet()
    assert result.returncode == 1 and "writes are lost" in result.stderr, result
