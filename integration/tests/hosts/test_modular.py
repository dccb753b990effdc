"""libvirt's modular daemons, which their sockets start, and which exit when they are idle."""
import os
import signal

import libvirt
import pytest

from harness.guest import disk_xml
from harness.lab import until
from scene import assert_proved
from situations import held


def pid_file(lab, daemon, host="a"):
    return lab.dir / f"host-{host}/run/{daemon}.pid"


def kill(lab, daemon):
    pid = int(pid_file(lab, daemon).read_text())
    os.kill(pid, signal.SIGKILL)
    until(lambda: not os.path.exists(f"/proc/{pid}"), f"the end of {daemon}")


def test_an_agent_starts_daemons_that_have_exited_and_they_run_the_guard(lab, guests, image):
    guest = guests(disk_xml(lab, image))
    with lab.killed("agent-b"):
        for daemon in ("virtqemud", "virtsecretd", "virtstoraged"):
            until(lambda: not pid_file(lab, daemon, "b").exists(), f"the idle exit of {daemon}")
    lab.await_fleet()
    assert all(check["ok"] for check in lab.poolshift("doctor")["checks"])
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    with pytest.raises(libvirt.libvirtError, match="which was moved to"):
        guest.define().start_paused()


@pytest.mark.parametrize("point", ["after-add-overlays", "before-pivot"])
def test_virtqemud_is_killed_in_the_cutover(lab, scene, point):
    with held(lab, scene, "agent", point):
        kill(lab, "virtqemud")
    scene.finish()


def test_virtsecretd_is_restarted_between_two_moves(lab, scene):
    scene.start()
    scene.finish()
    connection = libvirt.open(lab.env["LAB_HOST_A"])
    connection.listAllSecrets()
    kill(lab, "virtsecretd")
    scene.start()
    assert scene.finish()["cutover_attempts"] == 1


def test_virtstoraged_is_restarted_between_two_looks_at_a_pools_volume(lab, guests, image, refused, storage_pool):
    guests(f"<disk type='volume'><source pool='{storage_pool}' volume='{image.split('/')[1]}'/>"
           "<target dev='vda' bus='virtio'/></disk>").define()
    assert "storage pool" in refused("indirect-disk")
    kill(lab, "virtstoraged")
    assert "storage pool" in refused("indirect-disk")
