"""End-to-end tests. They need the lab that tests/run starts, with the failpoint builds."""
import platform
import secrets
import shutil
import subprocess
from pathlib import Path

import libvirt
import pytest

from harness.ceph import MIB, Ceph
from harness.guest import WRITTEN, Guest, auth_xml, disk_xml
from harness.lab import AGENTS, AT_REST, COORDINATORS, ROOT, Lab
from harness.login import Login
from scene import Scene
from systems import bootstrap


@pytest.fixture(scope="session")
def lab():
    return Lab()


@pytest.fixture(scope="session")
def ceph(lab):
    return Ceph(lab.env["CEPH_CONF"])


@pytest.fixture
def name():
    return "volume-" + secrets.token_hex(3)


@pytest.fixture
def image(ceph, name):
    """In the slow pool, with random data behind the part that a guest writes."""
    spec = ceph.create(f"volumes.hdd/{name}")
    ceph.fill(spec, WRITTEN, 8 * MIB)
    return spec


@pytest.fixture
def pool(lab, ceph):
    """A third one, for which the lab's Ceph users have capabilities."""
    lab.run("ceph", "osd", "pool", "create", "retiring", "2")
    lab.run("rbd", "pool", "init", "retiring")
    ceph.cluster.wait_for_latest_osdmap()
    yield "retiring"
    ceph.command("osd pool delete", pool="retiring", pool2="retiring", yes_i_really_really_mean_it=True)


@pytest.fixture
def logins(lab, name):
    made = [Login(lab, f"{age}-{name}") for age in ("old", "new")]
    yield made
    for login in made:
        login.remove()


@pytest.fixture(scope="module")
def second(lab):
    with lab.second_cluster():
        ceph = Ceph(lab.env["LAB_SECOND_CEPH_CONF"])
        yield ceph
        ceph.cluster.shutdown()


@pytest.fixture
def guests(lab):
    """Makes guests, and removes them after the test."""
    made = []

    def make(disks, **options):
        made.append(Guest(lab, "guest-" + secrets.token_hex(3), disks, **options))
        return made[-1]
    yield make
    for guest in made:
        guest.remove()


@pytest.fixture
def defined(lab, guests, image):
    return guests(disk_xml(lab, image)).define()


@pytest.fixture
def storage_pool(lab, name):
    host, port = lab.env["LAB_MON"].split(":")
    pool = libvirt.open(lab.env["LAB_HOST_A"]).storagePoolDefineXML(f"""<pool type='rbd'><name>{name}</name>
        <source><name>volumes.hdd</name><host name='{host}' port='{port}'/>
        {auth_xml("cinder", f"uuid='{lab.env['LAB_SECRET_UUID']}'").replace("<auth", "<auth type='ceph'")}
        </source></pool>""")
    try:
        pool.create()
    except libvirt.libvirtError as error:
        # libvirt 12.8 can define such a pool, but sets an option that the librados of Ceph 20 lacks.
        assert "auth_supported" in str(error)
    yield name
    pool = libvirt.open(lab.env["LAB_HOST_A"]).storagePoolLookupByName(name)
    if pool.isActive():
        pool.destroy()
    pool.undefine()


@pytest.fixture
def refused(lab, ceph, image):
    """Checks that a move is refused with that code and changes nothing. Returns the message."""
    def check(code, to="volumes", source=image):
        def state():
            return ceph.names("volumes"), ceph.names("volumes.hdd"), lab.poolshift("list")
        before = state()
        for options in ([], ["--dry-run"]):
            error = lab.poolshift("move", source, "--to", to, *options, status=1)["error"]
            assert error["code"] == code and error["remedy"], error
        assert state() == before
        return error["message"]
    return check


@pytest.fixture(scope="session")
def scenes():
    kept = []
    yield kept
    for scene in kept:
        scene.guest.remove()


@pytest.fixture
def scene(lab, ceph, scenes, request):
    """A writing guest. It serves the next test too if this one passes, which saves a boot."""
    current = scenes.pop() if scenes else Scene(lab, ceph)
    if current.guest.state() == "paused":
        current.guest.domain().resume()
    failures = request.session.testsfailed
    yield current
    if request.session.testsfailed == failures and current.reusable:
        current.guest.domain().suspend()
        scenes.append(current)
    else:
        current.guest.remove()


@pytest.fixture(scope="session")
def packages(lab, tmp_path_factory):
    return lab.make_packages(ROOT, tmp_path_factory.mktemp("packages"))


@pytest.fixture(scope="session")
def new_system(lab, tmp_path_factory):
    """Of this machine's release, with its updates."""
    root = bootstrap(lab, tmp_path_factory.mktemp("system"), platform.freedesktop_os_release()["VERSION_CODENAME"],
                     "systemd,procps")
    for source in Path("/etc/apt/sources.list.d").glob("debian.*"):
        shutil.copy(source, root / "etc/apt/sources.list.d")
    return root


@pytest.fixture(scope="session")
def shell(lab, tmp_path_factory):
    """Runs a script where Podman has a store of its own, no registry, and this machine's ccache."""
    folder = tmp_path_factory.mktemp("podman")
    (folder / "storage.conf").write_text(
        f'[storage]\ndriver = "overlay"\ngraphroot = "{folder}/store"\nrunroot = "{lab.dir}/podman"')
    (folder / "containers.conf").write_text(
        f'[containers]\ncgroups = "disabled"\nnetns = "host"\nlog_driver = "k8s-file"\ndefault_ulimits = []\n'
        f'[engine]\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{lab.dir}/podman/tmp"')
    cache = lab.run("ccache", "--get-config", "cache_dir").strip()
    (folder / "podman").write_text('#!/bin/sh\n[ "$1" = build ] || exec podman "$@"\n'
                                   f'shift; exec podman build -v {cache}:/root/.cache/ccache "$@"')
    (folder / "podman").chmod(0o755)

    def run(script):
        # crun refuses a machine with both kinds of cgroups, even to use neither. So it is shown one.
        script = "! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified\n" + script
        return subprocess.check_output(
            ["env", "-u", "POOLSHIFT_CONF", f"CONTAINERS_CONF={folder}/containers.conf", f"ENGINE={folder}/podman",
             f"CONTAINERS_STORAGE_CONF={folder}/storage.conf", "BUILDAH_ISOLATION=chroot", "BASE=localhost/base",
             "unshare", "--mount", "bash", "-ec", script], env=lab.env, text=True)
    yield run
    run("podman rm -a -f -t 0")


@pytest.fixture(scope="session")
def images(lab, shell, tmp_path_factory):
    """The folder that `lib/packaging/build --images` fills. LAB_IMAGES names one that is filled already."""
    if "LAB_IMAGES" in lab.env:
        return Path(lab.env["LAB_IMAGES"])
    folder = tmp_path_factory.mktemp("images")
    base = bootstrap(lab, tmp_path_factory.mktemp("base"), "forky")
    shell(f"tar -c -C {base} . | podman import - $BASE; {ROOT}/lib/packaging/build --images {folder}; podman rmi -a -f")
    return folder


@pytest.fixture(autouse=True)
def recover_from_failure(lab, request):
    """Keeps one failed test from failing all the later ones."""
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed == failures:
        return
    for member in ["osd", "libvirtd-a", "libvirtd-b", *COORDINATORS, *AGENTS]:
        lab.control("start", member)
    for agent in AGENTS:
        lab.attempt("poolshift", "fleet", "maintenance", "exit", agent)
    for job in lab.poolshift("list")["moves"]:
        if job["state"] not in AT_REST:
            lab.attempt("poolshift", "cancel", job["id"], "--timeout", "10s")
        if job["state"] not in ("complete", "failed", "cancelled"):
            lab.attempt("poolshift", "forget", job["id"])
