"""Hosts as they are set up, and what `doctor` says of them."""
import base64
import re
import resource
import shutil
import signal
import struct

import libvirt
import pytest

from harness.guest import disk_xml
from harness.lab import ROOT, until


def checks(lab, status=0):
    return {(one["member"], one["check"]): one for one in reversed(lab.poolshift("doctor", status=status)["checks"])}


def deploy(lab, agent="poolshift-agent"):
    lab.run(agent, "--config", lab.dir / "etc/agent-a.toml", "--deploy")


@pytest.fixture
def stale(lab, guests, image):
    """A guest that the guard must refuse."""
    lab.poolshift("move", image, "--to", "volumes")
    return guests(disk_xml(lab, image)).define()


@pytest.fixture
def other_guard(lab, tmp_path):
    """Where host a's hook looks for the guard."""
    deploy(lab, shutil.copy(ROOT / "build/bin/poolshift-agent", tmp_path))
    yield tmp_path / "poolshift-guard"
    deploy(lab)


def test_the_doctor_names_the_releases_which_are_all_tested_and_leaves_no_guest(lab):
    def release(*command):
        return re.search(r"\d+\.\d+\.\d+", lab.run(*command))[0]
    seen = checks(lab)
    assert seen["agent-a", "libvirt"]["detail"] == "libvirt " + release("virsh", "--version")
    assert seen["agent-a", "qemu"]["detail"] == "QEMU {}, the agent's librbd 1.{}.0".format(
        release("qemu-system-x86_64", "--version"), release("rbd", "--version").split(".")[0])
    assert seen[lab.leader(), "ceph"]["detail"].endswith("runs Ceph " + release("ceph", "version"))
    assert "trial start" in seen["agent-b", "guard"]["detail"]
    assert not list(lab.dir.glob("host-?/run/qemu/poolshift-guard-probe*"))


def test_a_missing_keyring_is_named(lab, tmp_path):
    (config := tmp_path / "poolshift.toml").write_text(
        re.sub('keyring = ".*"', f'keyring = "{tmp_path}/absent"', (lab.dir / "etc/coordinator-3.toml").read_text()))
    assert f"cannot read {tmp_path}/absent" in lab.poolshift("init", "--config", config, status=2)["error"]["message"]


def test_a_librados_that_is_too_old_for_its_key_is_named(lab, tmp_path):
    keyring, config = tmp_path / "keyring", tmp_path / "poolshift.toml"
    key = base64.b64encode(struct.pack("<HQH", 2, 0, 32) + bytes(range(32))).decode()
    keyring.write_text("".join(f"[client.{user}]\n\tkey = {key}\n" for user in ("poolshift", "poolshift-agent")))
    # librados passes over a keyring that it cannot open.
    config.write_text(re.sub('keyring = ".*"', f'keyring = "{keyring}/inside,{keyring}"',
                             (lab.dir / "etc/coordinator-3.toml").read_text()))
    release = int(re.search(r"\d+", lab.run("rbd", "--version"))[0])
    # A newer librados gets as far as the monitors, which do not know this key.
    cause = (f"librados, of Ceph {release}, is too old for the cluster 'ceph': a key in {keyring} is of the type "
             "aes256k" if release < 20 else "Permission denied")
    init = lab.attempt("poolshift", "init", "--config", config)
    assert cause in init.stderr and ("19.2.6" in init.stderr) == (release < 20) and key not in init.stderr
    if release < 20:
        daemon = lab.attempt("poolshift-coordinator", "--config", config)
        assert daemon.returncode == 78 and cause in daemon.stderr
    with lab.configured(["agent-b"], f'[clusters.new]\nconf = "{lab.env["CEPH_CONF"]}"\n'
                                     f'user = "poolshift-agent"\nkeyring = "{keyring}"\n'):
        cause = cause.replace("'ceph'", "'new'")
        until(lambda: cause in lab.log("agent-b"), "the agent to say so")
        lab.await_fleet()
        assert cause in checks(lab, status=1)["agent-b", "ceph"]["detail"]
    lab.await_fleet()


def test_an_agent_may_open_a_socket_for_each_osd_of_a_large_cluster(lab):
    lab.control("kill", "agent-b")
    lab.run("prlimit", "--nofile=1024:4096", ROOT / "integration/lab", "start", "agent-b")
    pid = int(lab.control("pid", "agent-b"))
    until(lambda: resource.prlimit(pid, resource.RLIMIT_NOFILE) == (4096, 4096), "a higher limit", 10)


def test_a_host_with_no_hooks_folder_is_unguarded_until_libvirt_is_reloaded(lab):
    with lab.killed("libvirtd-a"):
        shutil.rmtree(lab.dir / "host-a/etc/hooks")
        # Or the lab would deploy it as it starts libvirtd.
        (lab.dir / "host-a/undeployed").touch()
    (lab.dir / "host-a/undeployed").unlink()
    deploy(lab)
    fault = checks(lab, status=1)["agent-a", "guard"]
    assert not fault["ok"] and "Reload libvirtd" in fault["fix"]
    assert not list(lab.dir.glob("host-a/run/qemu/poolshift-guard-probe*"))
    lab.signal("libvirtd-a", signal.SIGHUP)
    until(lambda: checks(lab, status=None)["agent-a", "guard"]["ok"], "the reload")


def test_the_guard_works_beside_another_programs_hook(lab, stale, tmp_path):
    theirs = lab.dir / "host-a/etc/hooks/qemu"
    script = f'#!/bin/sh\necho "$1 $2" >>{tmp_path}/calls\n'
    theirs.write_text(script)
    theirs.chmod(0o755)
    try:
        deploy(lab)
        with pytest.raises(libvirt.libvirtError, match="which was moved to"):
            stale.start_paused()
        assert f"{stale.name} prepare" in (tmp_path / "calls").read_text() and theirs.read_text() == script
    finally:
        theirs.unlink()


@pytest.mark.parametrize("guard", [None, "#!/absent/loader", "#!/bin/sh\nkill -SEGV $$",
                                   "#!/bin/sh\necho \"$0: version GLIBC_9 not found\" >&2; exit 1"])
def test_a_guard_that_cannot_run_stops_no_guest_and_the_doctor_sees_it(lab, defined, other_guard, guard):
    if guard:
        other_guard.write_text(guard)
        other_guard.chmod(0o755)
    assert defined.start_paused().state() == "paused"
    assert not checks(lab, status=1)["agent-a", "guard"]["ok"]


def test_the_guard_finds_its_file_with_no_variables_as_under_apparmor(lab, stale, other_guard):
    other_guard.write_text(f'#!/bin/sh\necho a warning >&2; exec env -i {ROOT}/build/bin/poolshift-guard "$@"')
    other_guard.chmod(0o755)
    with pytest.raises(libvirt.libvirtError, match="which was moved to"):
        stale.start_paused()
    assert checks(lab)["agent-a", "guard"]["ok"]


def test_libvirts_apparmor_profile_lets_it_run_the_hook_and_the_packaged_guard():
    with open("/etc/apparmor.d/usr.sbin.libvirtd") as profile:
        rules = dict(line.split() for line in profile if len(line.split()) == 2)
    assert rules["/etc/libvirt/hooks/**"] == "rmix," and rules["/usr/bin/*"] == "PUx,"
