"""Whichever service dies at whichever step, no person has to mend a record."""
import itertools

import pytest

from harness.failpoints import armed
from harness.lab import until
from retypes import ends_as, last_move
from scene import assert_proved

pytestmark = pytest.mark.soak


def at_each_step(cloud, program, service, retype):
    """`retype` starts one, and returns a test of whether it has ended and a check. Returns how many steps it has."""
    for step in itertools.count():
        with cloud.dying(program, "*", step) as has_died:
            has_ended, check = retype()
            until(lambda: has_died() or has_ended(), "the death, or the end", 120, 1)
            died = has_died()
        if died:
            cloud.restart(service)
        until(has_ended, "the end", 180, 1)
        check()
        if not died:
            return step


@pytest.mark.parametrize("program, steps", [("cinder-volume", 9), ("nova-compute", 3)])
def test_a_batchs_retype_completes(lab, cloud, server, program, steps):
    volume = server.volumes[1]

    def retype():
        kind = cloud.other_type(volume)
        batch = cloud.poolshift("retype", volume, "--type", kind, "--detach")["id"]
        return lambda: lab.poolshift("show", batch)["state"] != "running", lambda: ends_as(cloud, volume, kind, server)
    assert at_each_step(cloud, program, program + "-a" * (program == "nova-compute"), retype) >= steps
    server.reboot_hard().check()


@pytest.mark.parametrize("step", ["Request.start", "Volume.save"])
def test_a_retype_that_cinder_volume_took_to_its_grave_is_called_off(cloud, server, step):
    volume = server.volumes[1]
    kind = cloud.volume(volume)["volume_type"]
    with cloud.dying("cinder-volume", step) as has_died:
        cloud.retype(volume)
        until(has_died, "the death")
    cloud.restart("cinder-volume")
    ends_as(cloud, volume, kind, server)
    assert cloud.messages(volume)[0] == "POOLSHIFT_LOST"


def test_a_move_completes_while_both_are_dead_and_a_reboot_waits_for_the_records(lab, cloud, server):
    volume = server.volumes[0]
    with armed(lab, "coordinator", "before-trash-source") as point:
        kind = cloud.retype(volume)
        point.reached()
        for name in ("cinder-volume", "nova-compute-a"):
            lab.control("kill", name)
    assert_proved(lab.wait(last_move(lab)["id"]))
    assert "cinder-retyping" in {one["code"] for one in cloud.poolshift("verify", status=None)["findings"]}
    pid = server.pid()
    cloud.restart("nova-compute-a")
    until(lambda: not cloud.call("compute", f"/servers/{server.id}/action", {"reboot": {"type": "HARD"}}), "Nova")
    assert server.alive(30).pid() == pid
    cloud.restart("cinder-volume")
    assert server.await_state("ACTIVE").pid() != pid
    ends_as(cloud, volume, kind, server)
