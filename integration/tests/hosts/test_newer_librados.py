"""Debian 13's packages, on a cluster of Debian testing that allows only keys of the type aes256k."""
import shlex
import subprocess

from harness.lab import AGENTS, COORDINATORS, ROOT
from harness.manual import scripts
from systems import bootstrap, with_programs


def test_their_own_librados_is_named_and_with_a_newer_one_they_move_a_volume(lab, ceph, scene, tmp_path):
    (system := tmp_path / "system").mkdir()
    bootstrap(lab, system, "trixie")
    subprocess.run([ROOT / "integration/debian", "13", "lib/packaging/build", "--packages", lab.dir / "packages"],
                   check=True)
    inside = ["unshare", "--mount", "sh", "-ec",
              'for folder in /dev /proc /var/tmp; do mount --rbind $folder "$0$folder"; done; exec chroot "$0" "$@"',
              str(system), "env", "DEBIAN_FRONTEND=noninteractive"]
    lab.run(*inside, "sh", "-ec", f"apt-get update; apt-get install -y {lab.dir}/packages/poolshift*.deb")
    old = lab.attempt(*inside, "poolshift", "init", "--config", lab.dir / "etc/coordinator-3.toml")
    assert "librados, of Ceph 18, is too old for the cluster 'ceph'" in old.stderr

    [steps] = scripts("docs/stacks.md", "Keys of the type aes256k")
    lab.run(*inside, "sh", "-ec", steps)
    for program in ("poolshift-agent", "poolshift-coordinator"):
        (tmp_path / program).write_text(f'#!/bin/sh\nexec {shlex.join(inside)} {program} "$@"\n')
        (tmp_path / program).chmod(0o755)
    with with_programs(lab, tmp_path):
        for name in (*COORDINATORS, *AGENTS):
            assert (system / f"usr/bin/poolshift-{name.partition('-')[0]}").samefile(
                f"/proc/{lab.control('pid', name)}/exe")
        ceph.snapshot(scene.image, "one")
        scene.remember()
        for method in ("precopy", "mirror"):
            scene.start("--method", method)
            scene.finish()
