"""A host as it really is: with names in /etc/hosts, IPv6, and a QEMU that is not root."""
import os
import pwd
import re
import subprocess
from contextlib import contextmanager

from harness.failpoints import armed
from harness.lab import ROOT, until


@contextmanager
def agent_with_names(lab, tmp_path, hosts, coordinators=None):
    """Host a is called compute-1, and its agent listens on that name."""
    url, network = lab.url("agent-a"), f"--net=/proc/{lab.control('pid', 'libvirtd-a')}/ns/net"
    settings = re.sub(r'listen = ".*:(\d+)"', rf'listen = "compute-1:\1"\nurl = "{url}"',
                      (lab.dir / "etc/agent-a.toml").read_text())
    if coordinators:
        settings = re.sub(r"https://192\.0\.2\.1(\d)", rf"https://{coordinators}\1", settings)
    (tmp_path / "agent.toml").write_text(settings)
    (tmp_path / "hosts").write_text(hosts)
    lab.run("nsenter", network, "ip", "address", "replace", "2001:db8::2/64", "dev", "eth0", "nodad")
    with lab.killed("agent-a"):
        until(lambda: not lab.members()["agent-a"]["online"], "the agent to be missed")
        agent = subprocess.Popen(["nsenter", network, "unshare", "--mount", "--uts", "sh", "-ec",
                                  'hostname compute-1; mount --bind "$0/hosts" /etc/hosts; exec "$1" --config '
                                  '"$0/agent.toml"', tmp_path, ROOT / "build/bin/poolshift-agent"])
        try:
            lab.await_fleet()
            yield
        finally:
            agent.terminate()
            agent.wait()


def test_an_agent_is_reached_although_its_own_name_is_a_loopback_address(lab, tmp_path):
    with agent_with_names(lab, tmp_path, "127.0.0.1 localhost\n127.0.1.1 compute-1\n"):
        lab.poolshift("doctor")


def test_a_dead_ipv6_address_hides_no_ipv4_one(lab, scene, tmp_path):
    hosts = "2001:db8::2 compute-1\n192.0.2.2 compute-1\n" + "".join(
        f"2001:db8::1{number} control-{number}\n192.0.2.1{number} control-{number}\n" for number in (1, 2, 3))
    with agent_with_names(lab, tmp_path, hosts, coordinators="control-"):
        scene.start()
        scene.finish()


def test_an_unprivileged_qemu_in_its_own_mount_namespace_is_rescued_from_its_overlay(lab, scene):
    qemu = scene.guest.pid()
    assert os.stat(f"/proc/{qemu}").st_uid == pwd.getpwnam("libvirt-qemu").pw_uid
    assert not os.path.samefile(f"/proc/{qemu}/ns/mnt", f"/proc/{lab.control('pid', 'libvirtd-a')}/ns/mnt")
    with armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        scene.guest.alive()
        os.kill(qemu, 9)
        point.release()
    scene.finish(running=False)
