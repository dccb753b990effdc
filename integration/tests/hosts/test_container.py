"""The agent of the page on containers. The image is of Debian testing, and libvirt's host of this system."""
import re
import shutil
import signal

import libvirt
import pytest

from harness.guest import disk_xml
from harness.lab import ROOT, until
from harness.manual import scripts


def test_the_agent_in_its_container_and_the_guard_in_libvirts(lab, shell, images, scene, guests, tmp_path):
    hooks, state = lab.dir / "host-a/etc/hooks", lab.dir / "container-state"
    lab.control("kill", "agent-a")
    shutil.rmtree(hooks / "qemu.d")
    state.mkdir()
    libvirtd = lab.control("pid", "libvirtd-a")
    lab.run("nsenter", "-t", libvirtd, "-m", "-r", "mount", "--mkdir", "--bind", state, "/var/lib/poolshift")

    for folder in ("poolshift", "ceph"):
        (tmp_path / folder).mkdir()
    (tmp_path / "ceph/ceph.conf").write_text(f"[global]\nmon host = {lab.env['LAB_MON']}\n")
    shutil.copy(lab.dir / "ceph/poolshift-agent.keyring", tmp_path / "ceph/ceph.client.poolshift-agent.keyring")
    settings = (ROOT / "agents/host/agent.toml").read_text()
    for line in re.findall(r"(?m)^(?:coordinators|listen) = .*", (lab.dir / "etc/agent-a.toml").read_text()):
        settings = re.sub(rf"(?m)^{line.split()[0]} = .*", line, settings)
    (tmp_path / "poolshift/poolshift.toml").write_text(settings)
    (tmp_path / "compute-1.token").write_text(lab.run("poolshift", "token", "agent-a"))

    _, files, start = scripts("docs/containers.md")
    # This machine's own folders are left alone.
    page = files[:files.index("install ")] + start
    for path, ours in {"/run/libvirt": lab.dir / "host-a/run", "/etc/libvirt/hooks": hooks, "/var/lib/poolshift": state,
                       "/etc/poolshift": tmp_path / "poolshift", "/etc/ceph": tmp_path / "ceph"}.items():
        page = page.replace(f"-v {path}:", f"-v {ours}:")
    shutil.copy(images / "poolshift-images.tar", tmp_path)
    shell(f"cd {tmp_path}\n" + re.sub(r"-v /run/(dbus|systemd)\S*", "", page))
    until((hooks / "qemu.d/poolshift-guard").exists, "the hook")
    lab.signal("libvirtd-a", signal.SIGHUP)
    until(lambda: lab.attempt("poolshift", "doctor").returncode == 0, "a healthy fleet")

    stale = guests(disk_xml(lab, scene.image))
    scene.start()
    scene.finish()
    shell("podman stop poolshift-agent")
    assert shell("podman inspect -f '{{.State.ExitCode}}' poolshift-agent").strip() == "0"
    with pytest.raises(libvirt.libvirtError, match="which was moved to"):
        stale.define().start_paused()
    stale.remove()

    shell("podman start poolshift-agent")
    until(lambda: lab.attempt("poolshift", "doctor").returncode == 0, "the agent's return")
    assert len(list(hooks.glob("poolshift/*/"))) == 1
    scene.start()
    scene.finish()
