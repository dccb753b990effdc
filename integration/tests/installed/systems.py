"""Fresh Debian systems under a real systemd.

They are containers that share the machine's loopback, and borrow the lab's Ceph and one libvirtd.
"""
import json
import platform
import subprocess
from contextlib import contextmanager
from pathlib import Path

from harness.ceph import MIB
from harness.guest import WRITTEN, Guest, disk_xml
from harness.lab import AGENTS, COORDINATORS, until
from scene import assert_proved
from situations import break_status_file

SLOW, FAST = "volumes.hdd/volume-81cf", "volumes/volume-81cf"
HOOK = "/etc/libvirt/hooks/qemu.d/poolshift-guard"
# The options of a system that runs containers of its own.
FOR_PODMAN = ["--capability=all", "--system-call-filter=@keyring bpf"]


def bootstrap(lab, root, codename, *packages):
    """Makes a root of that Debian release, with little in it."""
    own = platform.freedesktop_os_release()["VERSION_CODENAME"]
    mirror = lab.run("apt-get", "indextargets", "--format", "$(REPO_URI)", f"Codename: {own}").split()[0]
    root.chmod(0o755)  # or no service can run in it as another user
    lab.run("debootstrap", "--variant=minbase", *(f"--include={one}" for one in packages), codename, root, mirror,
            "sid")
    (root / "etc/apt/apt.conf.d/lean").write_text('APT::Install-Recommends "false";\n' + lab.run(
        "apt-config", "dump", "Acquire::Check-Date", "Acquire::Check-Valid-Until"))
    return root


@contextmanager
def with_programs(lab, folder):
    """The lab's five members run the daemons in that folder."""
    members = [*COORDINATORS, *AGENTS]
    (lab.dir / "programs").mkdir(exist_ok=True)
    for name in members:
        (lab.dir / "programs" / name).symlink_to(folder)
    try:
        lab.restart(*members)
        yield
    finally:
        for name in members:
            (lab.dir / "programs" / name).unlink()
        lab.restart(*members)


class Container:
    def __init__(self, lab, system, root, shared, *options):
        self.lab, self.root = lab, root
        lab.run("cp", "-a", system, root)
        (root / "etc/ceph").mkdir()
        (root / "etc/ceph/ceph.conf").write_text(f"[global]\nmon host = {lab.env['LAB_MON']}\n")
        binds = {shared: "/root", lab.dir / "host-a/run": "/run/libvirt"}
        self.process = subprocess.Popen(
            ["systemd-nspawn", "-qb", "--register=no", "--keep-unit", "--console=passive", "--link-journal=no", "-D",
             root, *options,
             *(f"--bind={source}:{target}" for source, target in binds.items()), "systemd.unit=basic.target"])
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")

        def booted():
            self.init = (children.read_text().split() or ["0"])[-1]
            return self.attempt("systemctl is-active basic.target").returncode == 0
        until(booted, "the container to boot")
        self.run("apt-get update")

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def borrow_libvirtd(self):
        """It is no unit of this system, but runs this system's hook in it."""
        self.run("mkdir -p /etc/libvirt/hooks")
        self.run("printf '[Service]\\nExecStart=true\\n' >/etc/systemd/system/libvirtd.service")
        (self.lab.dir / "host-a/etc/hooks/qemu.d/poolshift-guard").write_text(
            f'#!/bin/sh\n[ ! -x /proc/{self.init}/root{HOOK} ] || exec nsenter -t {self.init} -m -r {HOOK} "$@"\n')

    def install_podman(self):
        self.run("apt-get install -y podman crun dbus; systemctl start dbus")
        (self.root / "etc/containers/storage.conf").write_text(
            '[storage]\ndriver = "overlay"\ngraphroot = "/var/lib/containers/storage"\n'
            'runroot = "/run/containers/storage"\n')
        (self.root / "etc/containers/containers.conf").write_text(
            '[containers]\ncgroups = "disabled"\ndefault_ulimits = []\n')
        # crun refuses a machine with both kinds of cgroups, even to use neither. So it is shown one.
        (self.root / "usr/sbin/podman").write_text(
            "#!/bin/sh\nexec unshare --mount sh -c "
            """'umount -l /sys/fs/cgroup/unified 2>&-; exec /usr/bin/podman "$@"' - "$@"\n""")
        (self.root / "usr/sbin/podman").chmod(0o755)

    def inside(self):
        return ["nsenter", "-t", self.init, "-m", "-p", "-u", "-i", "-r", "env", "-u", "CEPH_CONF",
                "-u", "POOLSHIFT_CONF", "-C", "/root", "PATH=/usr/sbin:/usr/bin", "COORDINATOR=127.0.0.1",
                "HOST=127.0.0.1", "DEBIAN_FRONTEND=noninteractive"]

    def attempt(self, script):
        return self.lab.attempt(*self.inside(), "bash", "-ec", script)

    def run(self, script):
        result = self.attempt(script)
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-2000:] + self.attempt(
            "journalctl -n 20").stdout
        return result.stdout

    def poolshift(self, words):
        return json.loads(self.run(f"poolshift {words} --format json"))

    def unit(self, field):
        return self.run(f"systemctl show --value -p {field} poolshift-agent").strip()


def clear_lab(lab, ceph):
    """Ends the lab's own fleet, and returns a writing guest in a cluster that has never seen poolshift."""
    for member in (*COORDINATORS, *AGENTS):
        lab.control("kill", member)
    for pool in ("poolshift", "volumes", "volumes.hdd"):
        ceph.command("osd pool delete", pool=pool, pool2=pool, yes_i_really_really_mean_it=True)
    for pool in ("volumes", "volumes.hdd"):
        ceph.command("osd pool create", pool=pool, pg_num=8)
        lab.run("rbd", "pool", "init", pool)
    ceph.cluster.wait_for_latest_osdmap()
    for user in ("poolshift", "poolshift-agent"):
        ceph.command("auth rm", entity=f"client.{user}")
    ceph.fill(ceph.create(SLOW), WRITTEN, 64 * MIB)
    return Guest(lab, "web", disk_xml(lab, SLOW)).define().start()


def restarts_a_libvirtd_that_has_lost_the_guest(lab, coordinator, host, guest, shared):
    """The unit asks, by a file, for a restart of the lab's libvirtd, and waits for it."""
    unit = "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=true\nExecStop=sh /root/restart\n"
    (shared / "restart").write_text("touch /root/asked; while [ -e /root/asked ]; do sleep 0.1; done")
    host.run(f"printf '{unit}' >/etc/systemd/system/libvirtd.service")
    host.run("systemctl daemon-reload; systemctl start libvirtd")
    qemu = guest.pid()
    options = "--method mirror --bandwidth 8M --max-pause 60s --detach"
    move = coordinator.poolshift(f"move {FAST} --to volumes.hdd {options}")["id"]
    until(lambda: "<mirror" in guest.xml() and guest.state() == "running", "the block copy")
    with lab.killed("libvirtd-a"):
        break_status_file(guest)
    until((shared / "asked").exists, "the agent to restart libvirtd")
    lab.control("restart", "libvirtd-a")
    (shared / "asked").unlink()
    assert_proved(coordinator.poolshift(f"wait {move}"))
    assert guest.pid() == qemu
    (shared / "restart").write_text("")
