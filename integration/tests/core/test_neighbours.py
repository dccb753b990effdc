"""Others act on the guest or its volume during a move. CI runs a sample of the cases, and the soak runs all."""
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import libvirt
import pytest
import rbd

from harness.backups import begin_backup, pivot, snapshot_file, succeeds, take_snapshot
from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import until
from neighbours import NEIGHBOURS
from scene import assert_proved, fast, fenced
from situations import held, qemu_io

MOMENTS = {
    "precopy": "before-fence before-suspend before-add-overlays before-copy-rest after-publish before-start-copy "
               "before-check-copy before-commit before-note-switched",
    "mirror": "before-start-copy before-free-zero-objects before-check-copy before-note-switched",
    "in-place": "before-copy-rest after-publish before-check-copy before-note-switched",
    "reconnect": "before-suspend after-add-overlays after-start-copy-by-name after-note-leaving before-close-claim",
}
IN_CI = {("precopy", "before-copy-rest"): "snapshots_the_domain backs_up pauses renames_the_source",
         ("precopy", "before-commit"): "resumes", ("precopy", "before-note-switched"): "renames_the_source",
         ("precopy", "before-check-copy"): "renames_the_copy", ("mirror", "before-check-copy"): "aborts_the_job",
         ("in-place", "before-copy-rest"): "creates_the_volume", ("in-place", "after-publish"): "reads_the_volume",
         ("reconnect", "after-start-copy-by-name"): "resumes", ("reconnect", "after-add-overlays"): "reboots"}


@pytest.mark.parametrize("method, moment, neighbour", [
    pytest.param(method, moment, neighbour,
                 marks=() if neighbour in IN_CI.get((method, moment), "").split() else pytest.mark.soak)
    for method, moments in MOMENTS.items() for moment in moments.split() for neighbour in NEIGHBOURS])
def test_neighbour(lab, scene, method, moment, neighbour):
    scene.in_place, scene.reconnects, afterwards = method == "in-place", method == "reconnect", None
    with held(lab, scene, "agent", moment, *(["--method", "mirror"] if method == "mirror" else [])):
        try:
            afterwards = NEIGHBOURS[neighbour](scene)
        except (libvirt.libvirtError, rbd.Error) as refusal:
            assert not isinstance(refusal, rbd.ImageNotFound), "the volume looks deleted"
            print("refused:", refusal)
    if afterwards:
        afterwards()
    scene.finish()


def test_a_backup_that_runs_already_is_waited_for(lab, scene):
    end_it = begin_backup(scene.guest)
    scene.start()
    waiting = until(lambda: lab.poolshift("show", scene.move).get("waiting"), "the move to wait")
    assert "such as a backup" in waiting["message"] and scene.ceph.exists(scene.image)
    end_it()
    assert scene.finish()["cutover_attempts"] == 1


@pytest.mark.parametrize("moment", ["after-resume", "before-suspend"])
def test_a_backup_that_begins_among_a_guests_overlays_is_waited_for(lab, ceph, guests, name, moment):
    images = [ceph.create(f"volumes.hdd/{name}-{index}") for index in range(2)]
    guest = guests(disk_xml(lab, images[0]) + disk_xml(lab, images[1], "vdb")).define().start()
    with armed(lab, "agent", moment) as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "volumes", "--max-pause", "60s", "--detach")["id"]
        point.reached()
        end_it = begin_backup(guest)
    moves = [entry["move"] for entry in lab.poolshift("show", batch)["entries"]]
    until(lambda: "such as a backup" in str(lab.poolshift("show", moves[0])), "the moves to wait", 20)
    guest.alive()
    end_it()
    assert [lab.wait(move)["cutover_attempts"] for move in moves] == [1, 1]
    assert guest.images() == [fast(one) for one in images] and guest.alive().lost_writes(ceph, fast(images[0])) == 0


def test_a_job_that_someone_starts_as_a_cutover_backs_out_is_left_alone(lab, scene, tmp_path):
    domain = scene.guest.domain()
    with armed(lab, "agent", "before-close-unused-images") as point, \
            armed(lab, "agent", "before-add-overlays", "error") as error:
        scene.start()
        error.reached()
        point.reached()
        domain.blockCopy("vda", f"<disk type='file'><source file='{tmp_path}/copy'/></disk>",
                         flags=libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB)
    until(lambda: lab.poolshift("show", scene.move).get("waiting", {}).get("code") == "block-job", "it to wait", 20)
    domain.blockJobAbort("vda")
    scene.finish()


@pytest.fixture
def layer(lab, ceph, scene):
    """An image for someone's external snapshot."""
    name = f"volumes/{scene.name}-layer"
    lab.run("qemu-img", "create", "-f", "qcow2", f"rbd:{name}:conf={lab.env['CEPH_CONF']}",
            str(json.loads(lab.run("rbd", "info", scene.image, "--format", "json"))["size"]))
    yield name
    until(lambda: not ceph.watchers(name), "a dead QEMU's watch to lapse")
    ceph.erase(scene.name + "-layer")


def test_an_overlay_that_lands_on_someones_snapshot_goes_back_into_it(lab, scene, layer):
    with held(lab, scene, "agent", "before-add-overlays"):
        commit = take_snapshot(scene.guest, image=layer)
        scene.guest.domain().resume()
        scene.guest.alive(20)

    def cutover_is_over():
        job = lab.poolshift("show", scene.move)
        return job["state"] != "cutting-over" and job
    assert until(cutover_is_over, "the cutover to end")["state"] == "catching-up"
    for xml in (scene.guest.xml(), scene.guest.xml(persistent=True)):
        assert layer in xml and "-overlay-" not in xml
    commit()
    scene.finish()


@contextmanager
def overlay_on_a_snapshot(lab, scene, layer):
    """The agent is held before it has seen that. The guest has had time to write to the snapshot."""
    scene.reusable = False
    with armed(lab, "agent", "after-add-overlays") as added:
        with held(lab, scene, "agent", "before-add-overlays"):
            take_snapshot(scene.guest, image=layer)
            time.sleep(1)
        added.reached()
        yield added


def test_a_host_that_dies_with_a_snapshot_under_its_overlay_loses_no_write(lab, ceph, scene, layer):
    guest = scene.guest
    guest.define("b", guest.xml(persistent=True))
    with overlay_on_a_snapshot(lab, scene, layer) as added, guest.host_down():
        added.release()
        guest.host = "b"
        guest.insist_on_start(120).check_on(ceph, scene.image)
    [snapshot] = guest.domain("a").listAllSnapshots()
    snapshot.delete(libvirt.VIR_DOMAIN_SNAPSHOT_DELETE_METADATA_ONLY)
    scene.finish()


def test_a_start_tells_the_agent_of_a_snapshot_under_the_overlay(lab, ceph, scene, layer):
    with overlay_on_a_snapshot(lab, scene, layer) as added, lab.killed("agent-a"):
        added.release()
        scene.guest.domain().destroy()
        # The guard waits for the agent, and libvirt keeps the agent's own look waiting for the guard.
        start = ThreadPoolExecutor().submit(scene.guest.domain().create)
        time.sleep(1)
    assert "external snapshot" in str(start.exception())
    assert lab.wait(scene.move)["error"]["code"] == "images-diverged"
    assert layer in scene.guest.xml(persistent=True)
    lab.poolshift("recover", scene.move, "--keep", "source")
    assert scene.guest.lost_writes(ceph, scene.image) == 0


def test_a_guest_that_dies_under_a_snapshot_of_its_overlay_starts_on_every_write(lab, scene):
    with held(lab, scene, "agent", "before-copy-rest"):
        scene.guest.alive()
        commit = take_snapshot(scene.guest)
        os.kill(scene.guest.alive(20).pid(), signal.SIGKILL)
        until(lambda: scene.guest.state() == "stopped", "libvirt to notice")
        assert str(snapshot_file(scene.guest)) in scene.guest.start_when_admitted().xml()
    assert "-overlay-" not in scene.guest.domain().snapshotCurrent().getXMLDesc()
    commit()
    scene.finish()


@pytest.mark.soak
def test_an_overlay_that_was_committed_from_under_a_snapshot_is_not_merged_again(lab, ceph, scene):
    guest, scene.reusable = scene.guest, False
    with armed(lab, "agent", "after-commit-layer") as committing:
        with held(lab, scene, "agent", "before-copy-rest"):
            qemu_io(guest, f"write -P 1 {WRITTEN} 4096")
            commit = take_snapshot(guest)
        committing.reached()
        with lab.killed("agent-a"):
            committing.release()
            commit()
            qemu_io(guest, f"write -P 2 {WRITTEN} 4096")
            guest.domain().destroy()
    assert_source_is_left_to_an_operator(lab, ceph, scene)


def write(guest, pattern):
    qemu_io(guest, f"write -P {pattern} {WRITTEN} 4096")
    qemu_io(guest, "flush")


def snapshot_and_commit(guest):
    """A backup's commit goes to the bottom of the chain, and so takes the guest off its overlay."""
    take_snapshot(guest)
    guest.domain().blockCommit("vda", None, None, 0, libvirt.VIR_DOMAIN_BLOCK_COMMIT_ACTIVE)
    pivot(guest)
    guest.domain().snapshotCurrent().delete(libvirt.VIR_DOMAIN_SNAPSHOT_DELETE_METADATA_ONLY)


def assert_source_is_left_to_an_operator(lab, ceph, scene):
    assert lab.wait(scene.move)["error"]["code"] == "images-diverged"
    lab.poolshift("recover", scene.move, "--keep", "source")
    assert ceph.read(scene.image, WRITTEN, 4096) == b"\2" * 4096 and scene.guest.lost_writes(ceph, scene.image) == 0


@pytest.mark.parametrize("moment, take_off_overlay", [
    ("after-start-commit", pivot), pytest.param("before-start-commit", snapshot_and_commit, marks=pytest.mark.soak)])
def test_an_overlay_that_someone_left_for_a_dead_agent_is_not_merged(lab, ceph, scene, moment, take_off_overlay):
    guest, scene.reusable = scene.guest, False
    with armed(lab, "agent", moment) as leaving, armed(lab, "agent", "before-commit", "error") as error:
        with held(lab, scene, "agent", "before-copy-rest"):
            write(guest, 1)
        error.reached()
        leaving.reached()
        with lab.killed("agent-a"):
            leaving.release()
            until(lambda: guest.state() == "running", "the resumer")
            take_off_overlay(guest)
            write(guest, 2)
            guest.domain().destroy()
    assert_source_is_left_to_an_operator(lab, ceph, scene)


@pytest.mark.soak
def test_a_guest_that_went_back_to_its_source_after_the_commit_point_gets_no_stale_copy(lab, ceph, scene):
    guest, scene.reusable = scene.guest, False
    guest.domain().suspend()
    with held(lab, scene, "agent", "after-commit") as point, lab.killed("agent-a"):
        point.release()
        guest.domain().blockJobAbort("vda")
        snapshot_and_commit(guest)
        write(guest, 2)
        guest.domain().destroy()
    assert not succeeds(guest.domain().create)
    assert_source_is_left_to_an_operator(lab, ceph, scene)


@pytest.mark.soak
def test_a_guest_starts_after_a_checkpoint_on_its_overlay(lab, scene):
    guest, scene.reusable = scene.guest, False
    with held(lab, scene, "agent", "before-copy-rest"):
        checkpoint = guest.domain().checkpointCreateXML("<domaincheckpoint><name>one</name></domaincheckpoint>")
        checkpoint.delete(libvirt.VIR_DOMAIN_CHECKPOINT_DELETE_METADATA_ONLY)
        # QEMU stores the bitmap as it ends.
        guest.alive(20).domain().destroy()
    guest.start_when_admitted()
    scene.finish()


@pytest.mark.soak
def test_a_guest_leaves_its_overlay_after_an_internal_snapshot(lab, scene):
    guest, scene.reusable = scene.guest, False
    with held(lab, scene, "agent", "before-copy-rest"):
        snapshot = guest.domain().snapshotCreateXML("<domainsnapshot><name>one</name></domainsnapshot>")
    until(lambda: "-overlay-" not in guest.xml(), "the guest to leave the overlay")
    snapshot.delete(libvirt.VIR_DOMAIN_SNAPSHOT_DELETE_METADATA_ONLY)
    scene.finish()


@pytest.mark.soak
def test_a_guest_that_starts_with_its_host_does_so_after_a_crash_on_the_overlay(lab, scene):
    guest, scene.reusable = scene.guest, False
    guest.domain().setAutostart(1)
    with held(lab, scene, "agent", "before-copy-rest") as point, guest.alive().host_down():
        point.release()
        # A boot empties /run.
        (lab.dir / "host-a/run/qemu/autostarted").unlink()
        guest.status_file().unlink()
    until(lambda: guest.state() == "running", "the guest to be started")
    scene.finish()


@pytest.mark.parametrize("fate", ["killed", "stopped"])
def test_a_suspension_ends_though_the_agent_cannot_end_it(lab, scene, fate):
    with held(lab, scene, "agent", "before-commit", "--max-pause", "10m" if fate == "killed" else "3s") as point, \
            lab.killed("agent-a") if fate == "killed" else lab.stalled("agent-a"):
        point.release()
        until(lambda: scene.guest.state() == "running", "the guest to be resumed", 20)
        # The agent must not take this pause for its own.
        scene.guest.alive().domain().suspend()
    lab.wait(scene.move)
    assert scene.guest.state() == "paused"
    scene.guest.domain().resume()
    scene.finish()


def test_a_suspension_that_is_late_to_begin_is_not_noted_as_ended(lab, scene):
    with held(lab, scene, "agent", "before-suspend"):
        time.sleep(2)
        assert not list(lab.dir.glob(f"agent-?/{scene.guest.domain().UUIDString()}.resumed"))
    scene.finish()


def test_a_guest_starts_with_no_agent_while_its_mirror_has_not_fenced_the_source(lab, ceph, scene):
    guest = scene.guest
    with held(lab, scene, "agent", "before-free-zero-objects", "--method", "mirror") as point, lab.killed("agent-a"):
        point.release()
        guest.reboot_hard().check_on(ceph, scene.image)
    scene.finish()


@pytest.mark.soak
def test_a_start_waits_for_an_agent_that_is_coming_up(lab, ceph, scene):
    guest = scene.guest
    with held(lab, scene, "agent", "before-check-copy", "--method", "mirror") as point, lab.killed("agent-a"):
        point.release()
        guest.domain().destroy()
        start = lab.begin("virsh", "-c", lab.env["LAB_HOST_A"], "start", guest.name)
        time.sleep(1)
    assert start.wait() == 0
    scene.finish()


@pytest.mark.soak
def test_a_mirror_backs_out_before_its_destination_is_full(lab, ceph, scene):
    def stored():
        return ceph.toward_quota(scene.other)
    filler, empty = ceph.create(f"{scene.other}/{scene.name}-filler", 512 * MIB), stored()
    ceph.fill(filler, 0, 512 * MIB)
    scene.start("--method", "mirror", "--bandwidth", "64K")
    until(lambda: "<mirror" in scene.guest.xml() and scene.guest.state() == "running", "the mirror")
    scene.guest.domain().suspend()
    until(lambda: stored() >= empty + 512 * MIB, "Ceph's statistics")
    with ceph.quota(scene.other, stored() * 1018 // 1000):
        def has_backed_out():
            # What earlier tests have removed can leave the statistics late, and would make room.
            ceph.command("osd pool set-quota", pool=scene.other, field="max_bytes", val=str(stored() * 1018 // 1000))
            return lab.poolshift("show", scene.move)["state"] != "cutting-over"
        until(has_backed_out, "the mirror to end", slowest=2)
        assert lab.wait(scene.move)["error"]["code"] == "no-space"
        scene.guest.domain().resume()
        scene.finish("failed")
    ceph.erase(scene.name + "-filler")


def test_a_guest_runs_on_while_its_mirrors_destination_is_full(lab, ceph, scene):
    scene.start("--method", "mirror", "--bandwidth", "256K")
    until(lambda: "<mirror" in scene.guest.xml() and scene.guest.state() == "running", "the mirror")
    ceph.fill(ceph.create(f"{scene.other}/{scene.name}-filler"), 0, 4096)
    with ceph.quota(scene.other, 1):
        until(lambda: ceph.is_full(scene.other), "the pool to be full")
        scene.guest.alive(100)
    assert lab.wait(scene.move)["error"]["code"] == "no-space"
    scene.finish("failed")
    ceph.erase(scene.name + "-filler")


def test_a_guest_that_stops_while_its_mirror_lags_needs_no_operator(lab, scene):
    guest = scene.guest
    with held(lab, scene, "agent", "before-check-copy", "--method", "mirror"):
        guest.domain().suspend()
        guest.domain().blockJobSetSpeed("vda", 65536, libvirt.VIR_DOMAIN_BLOCK_JOB_SPEED_BANDWIDTH_BYTES)
        for index in range(16):
            qemu_io(guest, f"write -P 7 {WRITTEN + index * 262144} 131072")
        qemu_io(guest, "flush")
        time.sleep(3)
        guest.domain().destroy()
        scene.expected["head"] = scene.ceph.digest(scene.fenced(), start=WRITTEN)
    scene.finish(running=False)


@pytest.mark.soak
def test_a_mirror_finishes_under_a_guest_that_outruns_it(lab, ceph, guests, image):
    guest = guests(disk_xml(lab, image, driver="cache='none'"), arguments="heavy=4 kib=64").define().start()
    move = lab.start_move(image, "volumes", "--method", "mirror", "--bandwidth", "4M")
    # Up to `WRITTEN` the guest writes little, so there the backlog shrinks at any bandwidth.
    until(lambda: guest.domain().blockJobInfo("vda").get("cur", 0) > WRITTEN, "the mirror to reach the busy part")
    lab.poolshift("limit", move, "--bandwidth", "256K")
    until(lambda: "wrote faster" in str(lab.poolshift("show", move)["notes"]), "the first job to give up", 150, 1)
    lab.poolshift("limit", move, "--bandwidth", "1G")
    job = lab.wait(move)
    assert_proved(job)
    assert job["cutover_attempts"] == 2
    guest.check_on(ceph, fast(image))


def test_cephs_own_purge_of_the_trash_leaves_a_retired_source(lab, ceph, image, name):
    with lab.reloaded('deferment = "0s"\n'):
        move = lab.poolshift("move", image, "--to", "volumes")["id"]
    time.sleep(1)
    lab.run("rbd", "trash", "purge", "volumes.hdd")
    assert ceph.trash("volumes.hdd", name)
    assert [one["removed"] for one in lab.poolshift("purge", move)["sources"]] == [True]


def test_a_fenced_source_that_someone_trashes_comes_back(lab, ceph, image):
    digest = ceph.digest(image)
    with armed(lab, "coordinator", "after-fence-source") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        lab.run("rbd", "trash", "mv", fenced(image, move))
    assert_proved(lab.wait(move))
    assert ceph.digest(fast(image)) == digest


def test_a_cancel_trashes_the_last_copy_of_a_source_that_was_removed(lab, ceph, image):
    with armed(lab, "coordinator", "after-copy-head") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        lab.run("rbd", "rm", image)
    assert lab.wait(move)["error"]["code"] == "source-gone"
    staging = f"volumes/poolshift-{move}-staging"
    lab.run("rbd", "rename", staging, fast(image))
    lab.poolshift("cancel", move, status=None)
    assert lab.wait(move)["error"]["code"] == "destination-renamed"
    lab.run("rbd", "rename", fast(image), staging)
    lab.poolshift("retry", move, status=None)
    assert lab.wait(move)["state"] == "failed" and ceph.leftovers(move) == [] and not ceph.exists(fast(image))
    assert ceph.trash("volumes", f"poolshift-{move}-staging")
