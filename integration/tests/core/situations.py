"""Ways to start a scene's move so that it takes a particular path.

Each is a context manager that yields the arguments for the scene's `finish`.
"""
import json
import re
import secrets
from contextlib import contextmanager

import libvirt_qemu

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, Guest, disk_xml
from harness.lab import until
from scene import assert_proved, failed_checks, fenced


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


def break_status_file(guest):
    """As a libvirtd leaves it that died as a block job ended."""
    broken, count = re.subn(r"(<mirror [^>]*job=')copy", r"\1", guest.status_file().read_text())
    guest.status_file().write_text(broken)
    assert count == 1


def lose_guest(lab, scene, name, *options):
    with held(lab, scene, "agent", name, *options), lab.killed("libvirtd-a"):
        break_status_file(scene.guest)


def write_behind_the_fence(lab, ceph, image, *options):
    with armed(lab, "coordinator", "after-end-cutover") as point:
        move = lab.start_move(image, *options)
        point.reached()
        ceph.fill(fenced(image, move), WRITTEN, 4096)
    job = lab.wait(move)
    assert (job["state"], failed_checks(job)) == ("needs-attention", {"source-unchanged"})
    return move, ceph.digest(fenced(image, move))


def survives(lab, scene, role, situation, name, action):
    """The move must complete or back out cleanly, with that failpoint armed."""
    # A situation may still be setting up when the leader dies, and its successor must then live.
    where = lab.leader() if role == "coordinator" else role
    with armed(lab, where, name, action) as point, situation(lab, scene) as ending:
        member = point.reached()
        if action == "kill":
            lab.control("kill", member)
            lab.control("start", member)
        scene.finish(**ending)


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
    scene.allow_save()
    yield {}


@contextmanager
def stray_node(lab, scene):
    """QEMU has opened the overlay, and libvirt has forgotten that."""
    with held(lab, scene, "agent", "before-add-overlays"):
        qmp(scene.guest, "blockdev-add", **{
            "driver": "rbd", "node-name": "stray", "conf": lab.env["CEPH_CONF"], "pool": scene.pool,
            "image": f"poolshift-{scene.move}-overlay-1"})
        # The agent then finds a source that its claim calls overlaid, and a libvirt that it doubts.
        lab.control("kill", "agent-a")
    lab.control("start", "agent-a")
    yield {}


@contextmanager
def stray_copy(lab, scene):
    """Likewise with the copy, which a move in place opens by its staging name."""
    with held(lab, scene, "agent", "before-start-copy") as point, lab.killed("agent-a"):
        point.release()
        qmp(scene.guest, "blockdev-add", **{
            "driver": "rbd", "node-name": "stray", "conf": lab.env["CEPH_CONF"], "pool": scene.pool,
            "image": f"poolshift-{scene.move}-staging"})
    yield {}


@contextmanager
def saved_on_overlay(lab, scene):
    """The guest writes to the overlay, and then its QEMU ends."""
    with held(lab, scene, "agent", "after-resume"):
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
def undone(lab, scene):
    scene.start()
    scene.finish()
    scene.undo()
    yield {}


@contextmanager
def undo_cancelled(lab, scene):
    scene.start()
    scene.finish()
    with armed(lab, "coordinator", "after-copy-head") as point:
        scene.undo()
        point.reached()
        lab.poolshift("cancel", scene.move, "--detach")
    yield {"state": "cancelled"}


def in_place(situation):
    def changed(lab, scene):
        scene.in_place = True
        return situation(lab, scene)
    return changed


@contextmanager
def qcow2_beside(lab, scene):
    """Not the scene's own move, which follows as a plain one."""
    image = qcow2_image(lab, f"volumes.hdd/beside-{secrets.token_hex(3)}")
    with paused_guests(lab, 1, disk_xml(lab, image).replace("type='raw'", "type='qcow2'")):
        move = lab.start_move(image, "volumes")
        scene.start()
        yield {}
        assert_proved(lab.wait(move))


@contextmanager
def shared_beside(lab, scene):
    """Likewise. Its first attempt backs out."""
    image = scene.ceph.create(f"volumes.hdd/beside-{secrets.token_hex(3)}", 8 * MIB)
    with paused_guests(lab, 2, disk_xml(lab, image, extra="<readonly/>")):
        with armed(lab, "agent", "before-start-copy", "error") as point:
            move = lab.start_move(image, "volumes")
            until(lambda: point.hit_by() or lab.poolshift("show", move).get("waiting"), "the first attempt")
        scene.start()
        yield {}
        assert_proved(lab.wait(move))


@contextmanager
def paused_guests(lab, count, disks):
    guests = [Guest(lab, "guest-" + secrets.token_hex(3), disks).define().start_paused() for _ in range(count)]
    try:
        yield
    finally:
        for guest in guests:
            guest.remove()


def qcow2_image(lab, spec, *options):
    lab.run("qemu-img", "create", "-f", "qcow2", *options, f"rbd:{spec}:conf={lab.env['CEPH_CONF']}", "128M")
    return spec


def qemu_io(guest, command):
    """Through the guest's own QEMU, so that the image gets no other watcher."""
    device = "/machine/peripheral/virtio-disk0/virtio-backend"
    qmp(guest, "human-monitor-command", **{"command-line": f'qemu-io -d {device} "{command}"'})


@contextmanager
def reconnected(lab, scene):
    scene.reconnects = True
    scene.start()
    yield {}


@contextmanager
def reconnected_slowly(lab, scene):
    """The guest runs on the overlay, as it does if QEMU needs most of a suspension to open that."""
    scene.reconnects = True
    with held(lab, scene, "agent", "after-add-overlays"):
        scene.guest.domain().resume()
        scene.guest.alive()
    yield {}


SITUATIONS = {
    "plain": started_with(), "mirror": started_with("--method", "mirror"),
    "slow": started_with("--bandwidth", "8M"), "default_pause": started_with("--max-pause", "1s"),
    **{situation.__name__: situation for situation in (
        labelled, backs_out, job_aborted, libvirt_wrong, stray_node, stray_copy, saved_on_overlay, saved,
        cancelled_when_fenced, undone, undo_cancelled, qcow2_beside, shared_beside, reconnected, reconnected_slowly)}}
SITUATIONS.update({f"{name}_in_place": in_place(situation) for name, situation in SITUATIONS.items()})
