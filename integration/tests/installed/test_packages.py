"""The packages and `cmake --install`, outside the checkout."""
import os
import re
import signal
import socket
import subprocess

import pytest

from harness.lab import ROOT
from harness.manual import scripts
from scene import assert_proved
from systems import with_programs


@pytest.fixture(scope="module")
def unpacked(lab, packages, tmp_path_factory):
    root = tmp_path_factory.mktemp("unpacked")
    for package in packages.iterdir():
        lab.run("dpkg", "-x", package, root)
    return root / "usr"


@pytest.fixture(scope="module")
def from_a_clone(lab, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    lab.run("git", "clone", f"file://{ROOT}", folder / "source")
    subprocess.run(f"cmake -B build -G Ninja -DBUILD_TESTING=OFF && cmake --build build && "
                   f"cmake --install build --prefix {folder}/prefix", shell=True, cwd=folder / "source", check=True)
    lab.run("rm", "-r", folder / "source")
    return folder / "prefix"


@pytest.mark.parametrize("prefix", ["unpacked", pytest.param("from_a_clone", marks=pytest.mark.soak)])
def test_the_installed_programs_perform_a_move(lab, ceph, scene, request, prefix):
    programs = request.getfixturevalue(prefix) / "bin"
    with with_programs(lab, programs):
        assert os.readlink(f"/proc/{lab.control('pid', lab.leader())}/exe").startswith(str(programs))
        scene.move = lab.run(programs / "poolshift", "move", scene.image, "--to", scene.other, "--max-pause",
                             "60s").split()[1]
        assert_proved(scene.finish())


def test_the_packages_have_their_dependencies_manuals_samples_and_completion(lab, packages, unpacked):
    depends = {lab.run("dpkg-deb", "-f", file, "Package").strip(): lab.run("dpkg-deb", "-f", file, "Depends")
               for file in packages.iterdir()}
    assert set(depends) == {"poolshift", "poolshift-agent", "poolshift-coordinator", "python3-poolshift-openstack"}
    assert "libvirt0" in depends["poolshift-agent"] and "librbd1" in depends["poolshift-coordinator"]
    assert (unpacked / "lib/python3/dist-packages/poolshift_openstack.pth").exists()
    assert {page.stem for page in unpacked.glob("share/man/*/*")} > {program.name for program in unpacked.glob("bin/*")}

    def complete(*words):
        return lab.run("bash", "-c",
                       f'. {unpacked}/share/bash-completion/completions/poolshift; COMP_WORDS=(poolshift "$@");'
                       'COMP_CWORD=$#; _poolshift poolshift; echo "${COMPREPLY[@]}"', "-", *words).split()
    assert complete("upgrade", "fin") == ["finalize"] and complete("drain", "a", "--exc") == ["--exclude"]
    manual = (unpacked / "share/man/man1/poolshift.1").read_text().replace("\\-", "-")
    assert len(complete("")) > 20 and all(f" {command}" in manual for command in complete(""))

    for role in ("agent", "coordinator"):
        # With every example switched on, only the identity is lacking.
        sample = re.sub(r"(?m)^#(?=\S)", "", (unpacked / f"share/poolshift/{role}.toml").read_text())
        result = lab.attempt(f"poolshift-{role}", "--check-config", "--config", "/dev/stdin",
                             stdin=sample + 'identity = "/absent"')
        assert result.returncode == 78 and "/absent/ca.pem" in result.stderr
        assert lab.attempt(f"poolshift-{role}", "--config", "/dev/null").returncode == 78


@pytest.mark.parametrize("role", ["agent", "coordinator"])
def test_the_units_are_hardened(lab, unpacked, role):
    report = lab.run("systemd-analyze", "security", "--offline=true", "--threshold=30",
                     unpacked / f"lib/systemd/system/poolshift-{role}.service")
    print(report.splitlines()[-1])


def test_the_notify_protocol_on_a_real_socket(lab, tmp_path):
    config = tmp_path / "poolshift.toml"
    config.write_text((lab.dir / "etc/agent-b.toml").read_text())
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager, lab.killed("agent-b"):
        manager.bind(str(tmp_path / "notify"))
        manager.settimeout(20)

        def hears(state):
            return any(manager.recv(100).decode() == state for _ in range(20))
        daemon = subprocess.Popen([ROOT / "build/bin/poolshift-agent", "--config", config], stderr=subprocess.PIPE,
                                  text=True,
                                  env={"NOTIFY_SOCKET": str(tmp_path / "notify")})
        assert hears("READY=1") and hears("WATCHDOG=1")
        config.write_text("\nlisen = 1")
        daemon.send_signal(signal.SIGHUP)
        assert hears("RELOADING=1") and hears("READY=1")
        daemon.terminate()
        assert hears("STOPPING=1") and daemon.wait() == 0
    assert re.search("keeping the old configuration: .* line 2: unknown key 'lisen'", daemon.stderr.read())


def test_an_authority_of_ones_own(lab, ceph, image, tmp_path):
    """A second fleet, of one coordinator, by the commands in the manual."""
    script = scripts("docs/security.md", "Your own authority")[0]
    lab.run("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=own",
            "-keyout", tmp_path / "ca.key", "-out", tmp_path / "ca.pem")
    for role in ("coordinator", "admin"):
        lab.run("env", "-C", tmp_path, f"NAME=own-{role}", f"ROLE={role}", f"FOLDER={role}", "bash", "-ec", script)
    ceph.command("osd pool create", pool="own", pg_num=1)
    address = re.search(r'status_listen = "(.*)"', (lab.dir / "etc/coordinator-3.toml").read_text())[1]
    config = tmp_path / "poolshift.toml"
    config.write_text(
        f'coordinators = ["https://{address}"]\nidentity = "{tmp_path}/admin"\n[coordinator]\nlisten = "{address}"\n'
        f'journal_pool = "own"\nstate_dir = "{tmp_path}/state"\nidentity = "{tmp_path}/coordinator"\n')
    assert "poolshift init" in lab.attempt("poolshift-coordinator", "--config", config).stderr
    assert lab.poolshift("init", "--no-authority", "--config", config)["identities"] == []
    with lab.killed("coordinator-3"):
        daemon = subprocess.Popen(["poolshift-coordinator", "--config", config], env=lab.env, stderr=subprocess.PIPE)
        try:
            assert b"listens" in daemon.stderr.readline() + daemon.stderr.readline()
            assert lab.poolshift("move", image, "--to", "volumes", "--config", config)["orders"][0]["by"] == "own-admin"
            assert lab.poolshift("token", "x", "--config", config, status=1)["error"]["code"] == "no-authority"
        finally:
            daemon.terminate()
            daemon.wait()
    ceph.command("osd pool delete", pool="own", pool2="own", yes_i_really_really_mean_it=True)
