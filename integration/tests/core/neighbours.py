"""What libvirt and RBD let others do to a guest and its volume.

Each is called with the scene while its move is held. One that has more to do once the move goes on returns a function
for that. libvirt or RBD may refuse any of them.
"""
import contextlib
import time

import libvirt
import rbd

from harness.backups import begin_backup, snapshot_file, succeeds, take_snapshot
from harness.guest import WRITTEN


def let_write(guest):
    if guest.state() == "running":
        guest.alive()


def resumes(scene):
    if scene.guest.state() == "paused":
        scene.guest.domain().resume()
    scene.guest.alive()


def pauses(scene):
    """libvirt keeps no trace of a pause that falls into a suspension."""
    if scene.guest.state() == "paused":
        return None
    scene.guest.domain().suspend()

    def finds_it_paused():
        scene.lab.wait(scene.move)
        assert scene.guest.state() == "paused"
        scene.guest.domain().resume()
    return finds_it_paused


def reboots(scene):
    scene.guest.domain().destroy()
    succeeds(scene.guest.domain().create)
    return scene.guest.start_when_admitted


def saves(scene):
    paused = scene.guest.state() == "paused"
    scene.guest.domain().managedSave()

    def restores():
        # A manager restores a guest as it found it, which was in poolshift's suspension.
        if scene.guest.insist_on_start().state() == "paused" and paused:
            succeeds(scene.guest.domain().resume)
    return restores


def migrates(scene):
    if scene.guest.state() == "paused":
        scene.guest.domain().resume()
    try:
        scene.guest.migrate()
    except libvirt.libvirtError:
        scene.guest.domain().resume()
        raise
    scene.reusable = False


def redefines(scene):
    scene.guest.define(xml=scene.guest.xml(persistent=True).replace("</name>", "</name><title>new</title>", 1))

    def finds_its_change():
        scene.lab.wait(scene.move)
        assert "<title>new</title>" in scene.guest.xml(persistent=True)
        scene.guest.define(xml=scene.guest.xml(persistent=True).replace("<title>new</title>", ""))
    return finds_its_change


def snapshots_the_domain(scene):
    commit = take_snapshot(scene.guest)
    assert str(snapshot_file(scene.guest)) in scene.guest.xml(persistent=True)
    let_write(scene.guest)
    return commit


def backs_up(scene):
    end = begin_backup(scene.guest)

    def ends_it():
        time.sleep(2)
        end()
    return ends_it


def aborts_the_job(scene):
    scene.guest.domain().blockJobAbort("vda")


def reads_the_volume(scene):
    """As a backup does. It may see any write that is acknowledged meanwhile, and must see all before."""
    let_write(scene.guest)
    before = scene.guest.reports()
    data = scene.ceph.read(scene.image, 0, WRITTEN)
    assert scene.guest.missing_in(data, before) == 0


def creates_the_volume(scene):
    """As Nova's evacuation does if it finds no disk. When that fails, it removes the server's images by prefix."""
    with scene.ceph.pool(scene.pool) as pool:
        assert set(name for name in rbd.RBD().list(pool) if name.startswith(scene.name)) <= {scene.name}
        rbd.RBD().create(pool, scene.name, WRITTEN)
    raise AssertionError("the volume's name was free")


def renames(ending):
    def neighbour(scene):
        for name in (scene.pool, scene.other):
            with scene.ceph.pool(name) as pool, contextlib.suppress(rbd.ImageNotFound):
                rbd.RBD().rename(pool, f"poolshift-{scene.move}-{ending}", f"renamed-{scene.move}")
    return neighbour


NEIGHBOURS = {
    **{one.__name__: one for one in (resumes, pauses, reboots, saves, migrates, redefines, snapshots_the_domain,
                                     backs_up, aborts_the_job, reads_the_volume, creates_the_volume)},
    "renames_the_source": renames("source"), "renames_the_copy": renames("staging")}
