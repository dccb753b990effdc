"""The install page, word for word, and an upgrade and a downgrade, on two fresh Debian systems under a real systemd.

The lab's own fleet does not survive this.
"""
import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness.lab import ROOT, until
from harness.manual import Page, scripts
from scene import assert_proved
from systems import FAST, HOOK, SLOW, Container, clear_lab, restarts_a_libvirtd_that_has_lost_the_guest

pytestmark = pytest.mark.containers


def build_packages(lab, system, folder, packages):
    """The page's first step, on a system that has no compiler yet. It borrows only this machine's ccache."""
    [step] = scripts("docs/install.md", language="shell")
    lab.run("cp", "-a", system, folder)
    (folder / "checkout").mkdir()
    lab.run("env", "-C", ROOT, "sh", "-c", 'git ls-files -coz --exclude-standard | cpio -0pd "$0"', folder / "checkout")
    cache = lab.run("ccache", "--get-config", "cache_dir").strip()
    subprocess.run(["systemd-nspawn", "-q", "--register=no", "--keep-unit", "--console=pipe", "-D", folder,
                    f"--bind={cache}:/root/.cache/ccache", "--chdir=/checkout", "-E", "DEBIAN_FRONTEND=noninteractive",
                    "bash", "-ec", f"apt-get update\n{step}"],
                   stdin=subprocess.DEVNULL, check=True)
    packages.mkdir()
    for package in (folder / "checkout/build/release").glob("*.deb"):
        shutil.copy(package, packages)


@pytest.fixture
def install(lab, ceph, new_system, tmp_path):
    """Follows the install page of a source tree with its packages. Returns the two systems and the guest."""
    started, shared = [], tmp_path / "shared"
    guest = clear_lab(lab, ceph)

    def follow(source):
        if source == ROOT:
            build_packages(lab, new_system, tmp_path / "builder", shared)
        else:
            lab.make_packages(source, shared)
        for name in ("first", "second"):
            started.append(Container(lab, new_system, tmp_path / name, shared))
        coordinator, host = started
        host.borrow_libvirtd()
        steps = scripts(source / "docs/install.md")
        lab.run("env", "-C", shared, "bash", "-ec", steps[0])
        coordinator.run(steps[1])
        host.run(steps[2])
        names = {"main-coordinator": coordinator.poolshift("fleet status")["leader"]}
        Page(lab, str(source / "docs/install.md"), names, through=coordinator.inside()).finish(0, 0, 0)
        guest.check_on(ceph, FAST)
        return coordinator, host, guest
    yield follow
    guest.remove()
    # The next guest of this name begins on an empty disk.
    guest.log.unlink()
    for container in started:
        container.stop()


def test_the_last_releases_packages_are_upgraded_under_a_move_and_brought_back(lab, ceph, install, packages, tmp_path):
    coordinator, host, guest = install(Path(lab.env["LAB_OLD_SOURCE"]))
    shutil.copytree(packages, tmp_path / "shared/new")
    new = lab.run("poolshift", "--version").split()[1]
    # The manual's command for a rollout, which must serve both ways.
    [command] = re.findall(r'"(apt-get.*)", "poolshift=', (ROOT / "docs/upgrading.md").read_text())
    apt = command.replace('", "', " ")

    def versions():
        status = json.loads(coordinator.attempt("poolshift fleet status --format json").stdout)
        return {member["version"] for member in status.get("members", [])}

    @contextmanager
    def under_a_move(image, pool):
        # At this rate the copy outlasts apt, however many packages it has to fetch.
        move = coordinator.poolshift(f"move {image} --to {pool} --max-pause 60s --bandwidth 64K --detach")["id"]
        until(lambda: ceph.exists(f"{pool}/poolshift-{move}-staging"), "the copy to begin")
        yield
        assert coordinator.poolshift(f"show {move}")["state"] == "copying"
        coordinator.run(f"poolshift limit {move} --bandwidth 0")
        assert_proved(coordinator.poolshift(f"wait {move}"))
        guest.check_on(ceph, f"{pool}/volume-81cf")

    def replace_packages(folder, version):
        for system, role in ((coordinator, "coordinator"), (host, "agent")):
            system.run(f"{apt} {folder}/poolshift_*.deb {folder}/poolshift-{role}_*.deb")
        until(lambda: versions() == {version}, f"both daemons to run {version}")

    def roll_out(version):
        coordinator.run(f"poolshift upgrade start --to {version}")
        until(lambda: coordinator.poolshift("upgrade status")["state"] == "done", "the members to write their files")
        assert "All is well" in coordinator.run("poolshift doctor")

    assert versions() == {"0.2.0"}
    with under_a_move(FAST, "volumes.hdd"):
        replace_packages("./new", new)
    roll_out(new)
    coordinator.run("poolshift upgrade finalize")
    [entry] = coordinator.poolshift("move --domain web --to volumes --max-pause 60s")["entries"]
    assert_proved(coordinator.poolshift(f"show {entry['move']}"))
    guest.check_on(ceph, FAST)

    with under_a_move(FAST, "volumes.hdd"):
        coordinator.run("poolshift downgrade enable --to 2")
        until(lambda: "is at level 2." in coordinator.run("poolshift downgrade status"), "the old level")
        replace_packages(".", "0.2.0")
    roll_out("0.2.0")
    guest.reboot_hard()


def test_the_install_page_and_the_agent_through_a_kill_a_stall_and_a_stop(lab, ceph, install, tmp_path):
    coordinator, host, guest = install(ROOT)
    # With its unit's /proc and no capability, it must see a QEMU of another user.
    host.run(f"""setpriv --reuid nobody sleep 9 >/dev/null 2>&1 & sleep 1
                nsenter -m -r -t {host.unit("MainPID")} setpriv --bounding-set -all grep -q sleep /proc/$!/cmdline""")

    def move_back(image, pool, disturb):
        move = coordinator.poolshift(f"move {image} --to {pool} --max-pause 60s --detach")["id"]
        until(lambda: "overlay" in guest.images()[0], "the cutover", slowest=0.02)
        disturb()
        coordinator.run(f"poolshift wait {move}")
        guest.check_on(ceph, f"{pool}/volume-81cf")
        assert "complete" in coordinator.run(f"journalctl POOLSHIFT_JOB={move}")
    move_back(FAST, "volumes.hdd", lambda: host.run("systemctl kill -s KILL poolshift-agent"))
    assert host.unit("NRestarts") == "1"
    move_back(SLOW, "volumes", lambda: host.run("systemctl restart poolshift-agent"))
    restarts_a_libvirtd_that_has_lost_the_guest(lab, coordinator, host, guest, tmp_path / "shared")
    guest.check_on(ceph, SLOW)

    host.run(f"""systemctl stop poolshift-agent; rm -r /etc/libvirt/hooks
                rm /var/lib/poolshift/deployed.version; systemctl start poolshift-agent
                test -x {HOOK}""")

    host.run("systemctl reload poolshift-agent; systemctl kill -s STOP poolshift-agent")
    until(lambda: "Watchdog timeout" in host.run("journalctl -u poolshift-agent"), "the watchdog")
    host.run("systemctl kill -s CONT poolshift-agent || true")
    until(lambda: coordinator.attempt("poolshift doctor").returncode == 0, "the agent's return")
    assert "reloaded the configuration" in host.run("journalctl -u poolshift-agent")

    host.run("""systemctl stop poolshift-agent; sed -i 's/"level":[23]/"level":4/g' /var/lib/poolshift/level
                ! systemctl start poolshift-agent; sleep 3""")
    assert (host.unit("ExecMainStatus"), host.unit("ActiveState"), host.unit("NRestarts")) == ("78", "failed", "0")
    host.run("rm /etc/poolshift/poolshift.toml; systemctl start poolshift-agent")
    assert host.unit("ConditionResult") == "no"
    host.run("apt-get remove -y poolshift-agent")
    guest.reboot_hard()
