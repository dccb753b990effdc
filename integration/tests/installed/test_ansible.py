"""The Ansible role and the page on containers, on two fresh Debian systems.

The lab's own fleet does not survive this.
"""
import json
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from harness.lab import ROOT, until
from harness.manual import scripts
from scene import assert_proved
from systems import FAST, FOR_PODMAN, SLOW, Container, clear_lab, restarts_a_libvirtd_that_has_lost_the_guest

pytestmark = pytest.mark.containers


def playbook(lab, inventory, *options):
    return subprocess.run(["ansible-playbook", "-i", inventory, *options, ROOT / "lib/packaging/ansible/poolshift.yml"],
                          env={**lab.env, "LANG": "C.UTF-8", "LC_ALL": "C.UTF-8"}, stdin=subprocess.DEVNULL, text=True,
                          capture_output=True)


class Fleet:
    """Two coordinators, of which the second also has the agent. An ssh that enters them stands in for a network."""

    def __init__(self, lab, system, folder, options=()):
        self.lab, self.folder = lab, folder
        (folder / "shared").mkdir()
        self.hosts = {name: Container(lab, system, folder / name, folder / "shared", *options)
                      for name in ("control", "compute-1")}
        self.control, self.compute = self.hosts.values()
        for name, host in self.hosts.items():
            host.run("apt-get install -y python3")
            (folder / f"{name}.ssh").write_text(
                f'#!/bin/bash\nexec {shlex.join(host.inside())} sh -c "${{@: -1}}"\n')
            (folder / f"{name}.ssh").chmod(0o755)
        self.compute.borrow_libvirtd()

    def play(self, files, **settings):
        """Returns how many tasks have changed something."""
        def host(name, address):
            return {name: {"poolshift_address": address, "ansible_ssh_executable": f"{self.folder}/{name}.ssh"}}
        control, compute = host("control", "127.0.0.1"), host("compute-1", "127.0.0.2")
        groups = {"ceph": {"localhost": {"ansible_connection": "local"}}, "coordinators": control | compute,
                  "agents": compute, "nova": compute if "poolshift_nova_service" in settings else {},
                  "cinder": control if "poolshift_cinder_service" in settings else {}}
        (self.folder / "inventory.json").write_text(json.dumps({"all": {
            "children": {f"poolshift_{name}": {"hosts": hosts} for name, hosts in groups.items()},
            "vars": {"poolshift_files": str(files), "poolshift_pools": ["volumes", "volumes.hdd"],
                     "ansible_python_interpreter": "/usr/bin/python3", "ansible_ssh_transfer_method": "piped",
                     "ansible_pipelining": True, **settings}}}))
        result = playbook(self.lab, self.folder / "inventory.json")
        assert result.returncode == 0, result.stdout[-5000:] + result.stderr + "".join(
            one.attempt("journalctl -n 20").stdout for one in self.hosts.values())
        return sum(map(int, re.findall(r"changed=(\d+)", result.stdout)))


@pytest.fixture
def guest(lab, ceph):
    made = clear_lab(lab, ceph)
    yield made
    made.remove()
    made.log.unlink()


@pytest.fixture
def fleet(lab, new_system, tmp_path, request):
    made = Fleet(lab, new_system, tmp_path, getattr(request, "param", ()))
    yield made
    for host in made.hosts.values():
        host.stop()


@pytest.mark.parametrize("option, cause", [
    ("--check", "--check is not supported"),
    ("--extra-vars=poolshift_files=/absent", "poolshift_files is /absent"),
    ('--extra-vars={"poolshift_pools": ["volume", "volumes.hdd"]}', "lists volume, which Ceph does not have")])
def test_the_role_refuses_a_mistake_before_it_changes_anything(lab, tmp_path, option, cause):
    (tmp_path / "version").write_text("0.3.0")
    (tmp_path / "inventory").write_text(f"""[poolshift_ceph]
        localhost ansible_connection=local poolshift_files={tmp_path} poolshift_pools="['volumes']" """)
    before = lab.run("ceph", "auth", "get", "client.poolshift")
    result = playbook(lab, tmp_path / "inventory", option)
    assert result.returncode != 0 and cause in result.stdout
    assert lab.run("ceph", "auth", "get", "client.poolshift") == before


def test_the_role_installs_packages_changes_nothing_more_and_upgrades_under_a_move(lab, ceph, guest, fleet, tmp_path):
    old = lab.make_packages(Path(lab.env["LAB_OLD_SOURCE"]), tmp_path / "old")
    (old / "version").write_text("0.2.0")
    new = tmp_path / "new"
    lab.run(ROOT / "lib/packaging/build", "--packages", "--wheel", new)
    version = (new / "version").read_text().strip()
    assert fleet.play(old) > 0
    assert fleet.play(old) == 0

    move = fleet.control.poolshift(f"move {SLOW} --to volumes --max-pause 60s --bandwidth 64K --detach")["id"]
    # A unit and a file stand in for Nova, whose driver has tests of its own.
    fleet.compute.run("""mkdir /etc/nova /var/lib/nova; systemd-run --unit nova sleep infinity
        printf '[DEFAULT]\\ncompute_driver = libvirt.LibvirtDriver\\n' >/etc/nova/nova-compute.conf""")
    before = fleet.compute.run("systemctl show -p MainPID nova")
    assert fleet.play(new, poolshift_nova_service="nova") > 0
    members = fleet.control.poolshift("fleet status")["members"]
    assert {(one["version"], one["deployed_by"], one["maintenance"]) for one in members} == {(version, version, False)}
    assert len(members) == 3 and fleet.control.poolshift("fleet status")["level"] == 2
    fleet.control.run(f"test -s /etc/poolshift/before-{version}.backup; poolshift limit {move} --bandwidth 0")
    assert_proved(fleet.control.poolshift(f"wait {move}"))
    guest.check_on(ceph, FAST)

    assert fleet.compute.run("systemctl show -p MainPID nova") != before
    fleet.compute.run("""python3 -c "if 1:
        from poolshift_openstack import hand_over; from oslo_config import cfg
        cfg.CONF.register_opt(cfg.StrOpt('compute_driver')); cfg.CONF(['--config-file', '/etc/nova/nova-compute.conf'])
        assert cfg.CONF.compute_driver == 'poolshift.PoolshiftDriver' and hand_over.HandOvers().due() == []" """)
    assert fleet.play(new, poolshift_nova_service="nova") == 0

    # Likewise for a Cinder that has an environment of its own.
    fleet.control.run("""apt-get install -y python3-venv python3-oslo.config
        python3 -m venv --system-site-packages /opt/cinder
        mkdir /etc/cinder /var/lib/cinder; systemd-run --unit cinder sleep infinity
        printf '[fast]\\nvolume_driver = cinder.volume.drivers.rbd.RBDDriver\\n' >/etc/cinder/cinder.conf""")
    cinder = {"poolshift_cinder_service": "cinder", "poolshift_cinder_backends": ["fast"],
              "poolshift_pip": "/opt/cinder/bin/pip"}
    before = fleet.control.run("systemctl show -p MainPID cinder")
    assert fleet.play(new, **cinder) > 0 and fleet.control.run("systemctl show -p MainPID cinder") != before
    fleet.control.run("""test -s /var/lib/cinder/poolshift-identity/cert.pem; /opt/cinder/bin/python -c "if 1:
        import poolshift_openstack; from oslo_config import cfg
        cfg.CONF.register_opt(cfg.StrOpt('volume_driver'), 'fast'); cfg.CONF(['--config-file=/etc/cinder/cinder.conf'])
        assert cfg.CONF.fast.volume_driver.startswith(poolshift_openstack.__name__)" """)
    assert fleet.play(new, **cinder) == 0


@pytest.mark.parametrize("fleet", [FOR_PODMAN], indirect=True)
def test_the_role_installs_images_whose_agent_is_as_safe_as_any(lab, ceph, guest, fleet, images, tmp_path):
    for host in fleet.hosts.values():
        host.install_podman()
    settings = {"poolshift_from": "images"}
    assert fleet.play(images, **settings) > 0
    assert fleet.play(images, **settings) == 0
    control = fleet.control

    def agent():
        """The oldest of its processes. The other one resumes guests."""
        init = fleet.compute.run("podman inspect -f '{{.State.Pid}}' poolshift-agent").strip()
        return fleet.compute.run(f"pgrep --oldest --parent {init} poolshift-agent").strip()

    def move_back(image, pool, disturb):
        move = control.poolshift(f"move {image} --to {pool} --max-pause 60s --detach")["id"]
        until(lambda: "overlay" in guest.images()[0], "the cutover", slowest=0.02)
        disturb()
        assert_proved(control.poolshift(f"wait {move}"))
        guest.check_on(ceph, f"{pool}/volume-81cf")
    container = fleet.compute.unit("MainPID")
    for image, pool, name in ((SLOW, "volumes", "KILL"), (FAST, "volumes.hdd", "STOP"), (SLOW, "volumes", "KILL")):
        pid = agent()
        move_back(image, pool, lambda: fleet.compute.run(f"kill -{name} {pid}"))
        until(lambda: control.attempt("poolshift doctor").returncode == 0 and agent() != pid, "the agent's return")
    assert fleet.compute.unit("MainPID") == container
    restarts_a_libvirtd_that_has_lost_the_guest(lab, control, fleet.compute, guest, tmp_path / "shared")
    guest.check_on(ceph, SLOW)


@pytest.mark.parametrize("fleet", [FOR_PODMAN], indirect=True)
def test_the_page_on_containers_word_for_word(lab, ceph, guest, fleet, images, tmp_path):
    for host in fleet.hosts.values():
        host.install_podman()
    shutil.copy(images / "poolshift-images.tar", tmp_path / "shared")
    lab.run("env", "-C", tmp_path / "shared", "bash", "-ec", scripts("docs/install.md")[0])
    coordinator, *agent = scripts("docs/containers.md")
    fleet.control.run(coordinator + "declare -f poolshift >.admin; declare -p options image >>.admin")
    fleet.compute.run("".join(agent))
    until(lambda: fleet.control.attempt(". ./.admin; poolshift doctor").returncode == 0, "a healthy fleet")
    assert_proved(json.loads(fleet.control.run(
        f". ./.admin; poolshift move {SLOW} --to volumes --max-pause 60s --format json")))
    guest.check_on(ceph, FAST)
    fleet.control.run(". ./.admin; poolshift renew; poolshift state backup /etc/poolshift/backup")
