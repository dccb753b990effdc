"""The install page, word for word, on two fresh Debian systems under a real systemd.

They are containers that share the machine's loopback, and borrow the lab's Ceph and one libvirtd.
The lab's own fleet does not survive this.
"""
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.guest import Guest, disk_xml
from harness.lab import AGENTS, COORDINATORS, ROOT, until

pytestmark = pytest.mark.containers


class Container:
    def __init__(self, lab, root, shared):
        self.lab = lab
        binds = {shared: "/root", lab.dir / "host-a/run": "/run/libvirt",
                 lab.dir / "host-a/etc/hooks": "/etc/libvirt/hooks"}
        self.process = subprocess.Popen(
            ["systemd-nspawn", "-qb", "--register=no", "--keep-unit", "--console=passive", "--link-journal=no", "-D",
             root,
             *(f"--bind={source}:{target}" for source, target in binds.items()), "systemd.unit=basic.target"])
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")

        def booted():
            self.init = (children.read_text().split() or ["0"])[-1]
            return self.attempt("systemctl is-active basic.target").returncode == 0
        until(booted, "the container to boot")

    def attempt(self, script):
        return self.lab.attempt("nsenter", "-t", self.init, "-m", "-p", "-u", "-i", "-r", "env", "-u", "CEPH_CONF",
                                "-u", "POOLSHIFT_CONF",
                                "-C", "/root", "PATH=/usr/sbin:/usr/bin", "COORDINATOR=127.0.0.1", "HOST=127.0.0.1",
                                "DEBIAN_FRONTEND=noninteractive", "bash", "-ec", script)

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:] + self.attempt(
            "journalctl -n 20").stdout
        return result.stdout

    def unit(self, field):
        return self.run(f"systemctl show --value -p {field} poolshift-agent").strip()


@pytest.fixture
def systems(lab, packages, tmp_path):
    mirror = lab.run("apt-get", "indextargets", "--format", "$(REPO_URI)", "Codename: bookworm").split()[0]
    lab.run("debootstrap", "--variant=minbase", "--include=systemd,procps", "bookworm", tmp_path / "first", mirror)
    for folder in ("apt.conf.d", "sources.list.d"):
        shutil.copytree(f"/etc/apt/{folder}", tmp_path / "first/etc/apt" / folder, dirs_exist_ok=True)
    (tmp_path / "first/etc/apt/apt.conf.d/lean").write_text('APT::Install-Recommends "false";\n')
    (tmp_path / "first/etc/ceph").mkdir()
    (tmp_path / "first/etc/ceph/ceph.conf").write_text(f"[global]\nmon host = {lab.env['LAB_MON']}\n")
    lab.run("cp", "-a", tmp_path / "first", tmp_path / "second")
    started = [Container(lab, tmp_path / name, packages) for name in ("first", "second")]
    yield started
    for container in started:
        container.process.terminate()
        container.process.wait()


def test_the_install_page_and_the_agent_through_a_kill_a_stall_and_a_stop(lab, ceph, packages, systems):
    for member in (*COORDINATORS, *AGENTS):
        lab.control("kill", member)
    ceph.command("osd pool delete", pool="poolshift", pool2="poolshift", yes_i_really_really_mean_it=True)
    for user in ("poolshift", "poolshift-agent"):
        ceph.command("auth rm", entity=f"client.{user}")
    slow = ceph.create("volumes.hdd/volume-81cf")
    guest = Guest(lab, "web", disk_xml(lab, slow)).define().start()
    coordinator, host = systems
    for system in systems:
        system.run("apt-get update")
    # The lab's libvirtd is no unit of this system.
    host.run("printf '[Service]\\nExecStart=true\\n' >/etc/systemd/system/libvirtd.service")

    steps = re.findall(r"```sh\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    lab.run("env", "-C", packages, "bash", "-ec", steps[0])
    coordinator.run(steps[1])
    host.run(steps[2])
    assert "All is well" in coordinator.run(steps[3])
    guest.check_on(ceph, "volumes/volume-81cf")

    def move_back(image, pool, disturb):
        move = json.loads(
            coordinator.run(f"poolshift move {image} --to {pool} --max-pause 60s --detach --format json"))["id"]
        until(lambda: guest.state() == "paused", "the cutover")
        disturb()
        coordinator.run(f"poolshift wait {move}")
        guest.check_on(ceph, f"{pool}/volume-81cf")
        assert "complete" in coordinator.run(f"journalctl POOLSHIFT_JOB={move}")
    move_back("volumes/volume-81cf", "volumes.hdd", lambda: host.run("systemctl kill -s KILL poolshift-agent"))
    assert host.unit("NRestarts") == "1"
    move_back(slow, "volumes", lambda: host.run("systemctl restart poolshift-agent"))

    host.run("systemctl reload poolshift-agent; systemctl kill -s STOP poolshift-agent")
    until(lambda: "Watchdog timeout" in host.run("journalctl -u poolshift-agent"), "the watchdog")
    host.run("systemctl kill -s CONT poolshift-agent || true")
    until(lambda: coordinator.attempt("poolshift doctor").returncode == 0, "the agent's return")
    assert "reloaded the configuration" in host.run("journalctl -u poolshift-agent")

    host.run("""systemctl stop poolshift-agent; sed -i 's/"level":2/"level":3/g' /var/lib/poolshift/level
                ! systemctl start poolshift-agent; sleep 3""")
    assert (host.unit("ExecMainStatus"), host.unit("ActiveState"), host.unit("NRestarts")) == ("78", "failed", "0")
    host.run("rm /etc/poolshift/poolshift.toml; systemctl start poolshift-agent")
    assert host.unit("ConditionResult") == "no"
    host.run("apt-get remove -y poolshift-agent")
    guest.reboot_hard().remove()
