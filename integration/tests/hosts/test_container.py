"""The page on containers, word for word. The lab's host a is on Debian 13, and the image is of this system."""
import re
import shutil
import signal
import subprocess

import libvirt
import pytest

from harness.guest import disk_xml
from harness.lab import ROOT, until


@pytest.fixture
def shell(lab, packages, new_system, tmp_path):
    """Runs a script where Podman has a store of its own, with one image and no registry."""
    (tmp_path / "storage.conf").write_text(
        f'[storage]\ndriver = "vfs"\ngraphroot = "{tmp_path}/store"\nrunroot = "{lab.dir}/podman"')
    (tmp_path / "containers.conf").write_text(
        f'[containers]\ncgroups = "disabled"\nnetns = "host"\nlog_driver = "k8s-file"\ndefault_ulimits = []\n'
        f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{lab.dir}/podman/tmp"')
    (tmp_path / "lib").symlink_to(ROOT / "lib")
    shutil.copytree(packages, tmp_path / "build")

    def run(script):
        # crun refuses a machine with both kinds of cgroups, even to use neither. So it is shown one.
        script = "! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified\n" + script
        return lab.run("env", "-u", "POOLSHIFT_CONF", "-C", tmp_path, f"CONTAINERS_CONF={tmp_path}/containers.conf",
                       f"CONTAINERS_STORAGE_CONF={tmp_path}/storage.conf", "BUILDAH_ISOLATION=chroot",
                       "BASE=localhost/base", "unshare", "--mount", "bash", "-ec", script)
    run(f"tar -c -C {new_system} . | podman import - $BASE")
    yield run
    run("podman rm -a -f -t 0")


def test_the_agent_in_its_container_and_the_guard_in_libvirts(lab, shell, scene, guests, tmp_path):
    hooks, state = lab.dir / "host-a/etc/hooks", lab.dir / "container-state"
    lab.control("kill", "agent-a")
    shutil.rmtree(hooks / "qemu.d")
    state.mkdir()
    libvirtd = lab.control("pid", "libvirtd-a")
    lab.run("nsenter", "-t", libvirtd, "-m", "-r", "mount", "--mkdir", "--bind", state, "/var/lib/poolshift")
    assert "shared libraries" in subprocess.run(
        ["nsenter", "-t", libvirtd, "-m", "-r", shutil.copy(ROOT / "build/bin/poolshift-guard", lab.dir)],
        capture_output=True, text=True).stderr

    for folder in ("poolshift", "ceph"):
        (tmp_path / folder).mkdir()
    (tmp_path / "ceph/ceph.conf").write_text(f"[global]\nmon host = {lab.env['LAB_MON']}\n")
    shutil.copy(lab.dir / "ceph/poolshift-agent.keyring", tmp_path / "ceph/ceph.client.poolshift-agent.keyring")
    settings = (ROOT / "agents/host/agent.toml").read_text()
    for line in re.findall(r"(?m)^(?:coordinators|listen) = .*", (lab.dir / "etc/agent-a.toml").read_text()):
        settings = re.sub(rf"(?m)^{line.split()[0]} = .*", line, settings)
    (tmp_path / "poolshift/poolshift.toml").write_text(settings)
    (tmp_path / "compute-1.token").write_text(lab.run("poolshift", "token", "agent-a"))

    page = "".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs/containers.md").read_text(), re.S))
    for path, ours in {"/run/libvirt": lab.dir / "host-a/run", "/etc/libvirt/hooks": hooks, "/var/lib/poolshift": state,
                       "/etc/poolshift": tmp_path / "poolshift", "/etc/ceph": tmp_path / "ceph"}.items():
        page = page.replace(f"-v {path}:", f"-v {ours}:")
    shell(page)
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
