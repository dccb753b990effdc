"""End-to-end tests. They need the lab that tests/run starts, with the failpoint builds."""
import secrets

import pytest

from harness.ceph import MIB, Ceph
from harness.guest import WRITTEN, Guest, disk_xml
from harness.lab import AGENTS, AT_REST, COORDINATORS, Lab
from scene import Scene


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


@pytest.fixture(scope="module")
def level_1(lab):
    """Today's programs, in a fleet that has not been finalized."""
    lab.set_level(1)
    yield
    lab.set_level(2)


@pytest.fixture(autouse=True)
def recover_from_failure(lab, request):
    """Keeps one failed test from failing all the later ones."""
    failures = request.session.testsfailed
    yield
    if request.session.testsfailed == failures:
        return
    for member in ["osd", "libvirtd-a", "libvirtd-b", *COORDINATORS, *AGENTS]:
        lab.control("start", member)
    for job in lab.poolshift("list")["moves"]:
        if job["state"] not in AT_REST:
            lab.attempt("poolshift", "cancel", job["id"], "--timeout", "10s")
        if job["state"] not in ("complete", "failed", "cancelled"):
            lab.attempt("poolshift", "forget", job["id"])
