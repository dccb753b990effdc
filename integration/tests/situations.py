"""Ways to start a scene's move so that it takes a particular path.

Each is a context manager that yields the arguments for the scene's `finish`.
"""
import json
from contextlib import contextmanager

import libvirt_qemu

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN
from harness.lab import until


def qmp(guest, command, **arguments):
    request = json.dumps({"execute": command, "arguments": arguments})
    return json.loads(libvirt_qemu.qemuMonitorCommand(guest.domain(), request, 0))["return"]


def pivot_behind_libvirt(guest):
    """Leaves what a libvirtd killed just after a pivot leaves: no job, and XML on the old image."""
    [job] = qmp(guest, "query-jobs")
    qmp(guest, "job-complete", id=job["id"])
    until(lambda: "<mirror" not in guest.xml(), "libvirt to drop the job")


@contextmanager
def held(lab, scene, role, name, *options):
    with armed(lab, role, name) as point:
        scene.start(*options)
        point.reached()
        yield point


def started_with(*options):
    @contextmanager
    def situation(lab, scene):
        scene.start(*options)
        yield {}
    return situation


@contextmanager
def labelled(lab, scene):
    scene.ceph.snapshot(scene.image, "kept", protect=True)
    lab.run("rbd", "image-meta", "set", scene.image, "key", "value")
    scene.remember()
    scene.start()
    yield {}
    with scene.ceph.open(scene.image) as image:
        image.unprotect_snap("kept")
        image.remove_snap("kept")
    scene.remember()


@contextmanager
def backs_out(lab, scene):
    with armed(lab, "agent", "before-commit", "error") as point:
        scene.start()
        point.reached()
    yield {}


@contextmanager
def job_aborted(lab, scene):
    with held(lab, scene, "agent", "after-commit"):
        scene.guest.domain().blockJobAbort("vda")
    yield {}


@contextmanager
def libvirt_wrong(lab, scene):
    with held(lab, scene, "agent", "after-commit"):
        pivot_behind_libvirt(scene.guest)
    yield {}


@contextmanager
def stray_node(lab, scene):
    """QEMU has opened the overlay, and libvirt has forgotten that."""
    with held(lab, scene, "agent", "before-suspend") as suspending:
        qmp(scene.guest, "blockdev-add", **{
            "driver": "rbd", "node-name": "stray", "conf": lab.env["CEPH_CONF"], "pool": scene.pool,
            "image": f"poolshift-{scene.move}-overlay-1"})
        with armed(lab, "agent", "before-add-overlay", "error") as point:
            suspending.release()
            point.reached()
    yield {}


@contextmanager
def saved_on_overlay(lab, scene):
    """Someone resumes the guest, it writes to the overlay, and then its QEMU ends."""
    with held(lab, scene, "agent", "after-add-overlay"):
        scene.guest.domain().resume()
        scene.guest.alive().domain().managedSave()
    yield {"running": False}


@contextmanager
def saved(lab, scene):
    scene.guest.domain().managedSave()
    scene.start()
    yield {"running": False}


@contextmanager
def cancelled_when_fenced(lab, scene):
    scene.guest.domain().managedSave()
    with held(lab, scene, "coordinator", "before-copy-final"):
        lab.poolshift("cancel", scene.move, "--detach")
    yield {"state": "cancelled", "running": False}


@contextmanager
def throttled(lab, scene):
    """Each of the first two rounds leaves more than a pause of 700 ms could copy."""
    with armed(lab, "coordinator", "after-take-work-snapshot") as point:
        scene.start("--max-pause", "700ms")
        for round in range(2):
            point.reached()
            write_as_guest(lab, scene, round + 1)
            if round == 0:
                point.rearm()
    yield {}
    with scene.ceph.open(scene.image) as image:
        image.discard(WRITTEN + 8 * MIB, image.size() - WRITTEN - 8 * MIB)
    scene.remember()


def write_as_guest(lab, scene, pattern):
    """Through the guest's own QEMU, so that the image gets no other watcher."""
    device = "/machine/peripheral/virtio-disk0/virtio-backend"
    length = scene.expected["size"] - WRITTEN - 8 * MIB
    qmp(scene.guest, "human-monitor-command",
        **{"command-line": f'qemu-io -d {device} "write -P {pattern} {WRITTEN + 8 * MIB} {length}"'})
    scene.remember()


SITUATIONS = {
    "plain": started_with(), "mirror": started_with("--method", "mirror"),
    "slow": started_with("--bandwidth", "8M"),
    **{situation.__name__: situation for situation in (
        labelled, backs_out, job_aborted, libvirt_wrong, stray_node, saved_on_overlay, saved,
        cancelled_when_fenced, throttled)}}
