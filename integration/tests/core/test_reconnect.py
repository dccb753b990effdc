"""Guests get new monitors or a new key. test_failpoints.py and test_neighbours.py disturb that."""
import base64
import os
import re
import signal
import struct
import uuid
from contextlib import ExitStack

import libvirt
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from harness.login import Login
from harness.manual import Page
from neighbours import resumes
from scene import assert_proved, monitors_in
from situations import held, pivot_behind_libvirt


def reconnect(lab, *options):
    batch = lab.poolshift("reconnect", "--max-pause", "60s", *options)
    jobs = [lab.poolshift("show", entry["move"]) for entry in batch["entries"]]
    for job in jobs:
        assert_proved(job)
        assert job["bytes_copied"] == 0
    return batch, jobs


@pytest.mark.parametrize("runs_on_overlay", [False, True])
def test_the_old_connection_has_no_lock_that_the_new_one_could_break(lab, ceph, scene, runs_on_overlay):
    """After a stall of 30 s, librbd would blocklist it, and the guest's reads below the overlay would fail."""
    scene.reconnects = True
    assert scene.guest.alive() and ceph.lock_owners(scene.image)
    with armed(lab, "agent", "before-start-copy-by-name") as point:
        with held(lab, scene, "agent", "after-add-overlays"):
            if runs_on_overlay:
                scene.guest.domain().resume()
                scene.guest.alive()
        point.reached()
        assert ceph.lock_owners(scene.image) == []
    scene.finish()


def test_a_key_is_rotated_as_the_manual_says_and_the_old_user_deleted(lab, ceph, guests, logins, name):
    old, new = logins
    images = [ceph.create(f"volumes.hdd/{name}-{index}", 128 * MIB) for index in range(2)]
    guest = guests(old.disk(images[0]) + old.disk(images[1], "vdb"), arguments="disks=2").define("b").define().start()
    # The lab has other tests' guests too.
    names = {"verify --without-user": f"verify --domain {guest.name} --without-user",
             "web-1": guest.name, "cinder-2026": old.name, "cinder-2027": new.name, "volume-81cf": f"{name}-0",
             "volume-c2d4": f"{name}-1", "457eb676-33da-42ec-9a8c-9293d545c337": new.uuid,
             "reconnect --all": f"reconnect --domain {guest.name} --max-pause 60s"}
    pid, before = guest.pid(), lab.log("agent-a").count("cutover: ending")
    Page(lab, "docs/reconnecting.md", names, title="Rotating a key").finish(2, 0, 0, 0)
    assert guest.pid() == pid and lab.log("agent-a").count("cutover: ending") == before + 1
    for xml in (guest.xml(), guest.xml(persistent=True), guest.xml(persistent=True, host="b")):
        assert re.findall(r"username='(.*?)'", xml) == [new.name] * 2
    with lab.killed("osd"):
        pass
    guest.alive().reboot_hard()
    assert [guest.lost_writes(ceph, image) for image in images] == [0, 0]


def test_a_new_value_in_the_secret_changes_no_xml_and_works_with_the_old_key_revoked(lab, ceph, guests, logins, image):
    guest = guests(logins[0].disk(image)).define().start()
    before, watchers = guest.xml(persistent=True), ceph.watchers(image)
    logins[0].renew()
    batch, [job] = reconnect(lab, "--domain", guest.name)
    assert "changes" not in batch and guest.xml(persistent=True) == before
    assert len(ceph.watchers(image)) == 1 and ceph.watchers(image) != watchers
    guest.check_on(ceph, image)
    assert lab.poolshift("undo", job["id"], status=1)["error"]["code"] == "cannot-undo"


def test_paused_saved_and_stopped_guests_are_left_as_they_were(lab, ceph, guests, logins, name):
    old, new = logins
    images = [ceph.create(f"volumes/{name}-{index}") for index in range(3)]
    paused, saved, stopped = made = [guests(old.disk(image)).define() for image in images]
    paused.start_paused()
    saved.start().domain().managedSave()
    for guest in made:
        batch, _ = reconnect(lab, "--domain", guest.name, *new.options())
        assert batch["changes"] == [f"the Ceph user to {new.name}, with the secret {new.uuid}"]
    assert [guest.state() for guest in made] == ["paused", "stopped", "stopped"]
    assert "old-user" not in lab.findings("--without-user", old.name)
    assert lab.poolshift("verify", "--without-user", "mistyped", status=None)["users"][new.name] == 3
    old.revoke()
    saved.start().check_on(ceph, images[1])
    stopped.start_paused()
    assert saved.count("BOOT") == 1


def test_a_wrong_value_never_reaches_qemu(lab, ceph, guests, logins, image):
    old, new = logins
    guest = guests(old.disk(image)).define().start_paused()
    before, watchers = guest.xml(), ceph.watchers(image)

    def refusal(*options):
        [entry] = lab.poolshift("reconnect", "--domain", guest.name, *options, status=1)["entries"]
        reasons.append(entry["reason"]["message"])
        return entry["reason"]["code"]
    reasons = []
    assert refusal("--monitors", lab.env["LAB_MON"] + ",127.0.0.9:1") == "unknown-cluster"
    assert refusal("--user", old.name, "--secret-uuid", new.uuid) == "no-access"
    assert f"refuses the login of {old.name}" in reasons[-1]
    assert refusal("--user", new.name, "--secret-uuid", uuid.uuid4()) == "no-access"
    # The key stops working between the plan and the cutover.
    with armed(lab, "coordinator", "after-create-claim") as point:
        batch = lab.poolshift("reconnect", "--domain", guest.name, *new.options(), "--detach")["id"]
        point.reached()
        new.revoke()
    assert lab.poolshift("wait", batch, status=1)["entries"][0]["reason"]["code"] == "no-access"
    assert (guest.xml(), ceph.watchers(image)) == (before, watchers)


def test_what_cannot_be_asked_or_done_is_refused(lab, guests, image):
    for options in ([], ["--all", "--host", "agent-a"], ["--all", "--user", "x"], ["--domain", "a", "--host", "b"]):
        assert lab.attempt("poolshift", "reconnect", *options).returncode == 2
    assert lab.poolshift("reconnect", "--host", "absent", status=1)["error"]["code"] == "not-found"
    guest = guests(disk_xml(lab, image, extra="<readonly/>")).define("b")
    guest.host = "b"
    guest.start_paused()

    def plan(*options):
        return {one["source"]: one for one in lab.poolshift("reconnect", *options, "--dry-run", status=None)["entries"]}
    assert plan("--host", "agent-b")[image]["reason"]["code"] == "unsupported-disk"
    assert image in plan("--all") and image in plan("--pool", "volumes.hdd")
    assert image not in plan("--host", "agent-a") and image not in plan("--pool", "volumes")


def test_the_name_closes_as_soon_as_the_guest_runs_on_the_overlay(lab, ceph, scene):
    scene.reconnects = True
    with held(lab, scene, "agent", "after-add-overlays"):
        assert ceph.exists(scene.image)
        scene.guest.domain().resume()
        until(lambda: ceph.has_tombstone(scene.image), "the fence", 5)
        scene.guest.alive()
    assert scene.finish()["cutover_attempts"] == 1


@pytest.mark.parametrize("moment", ["before-start-commit", pytest.param("before-note-leaving", marks=pytest.mark.soak)])
def test_a_guest_that_dies_on_the_overlay_starts_on_every_write(lab, scene, moment):
    scene.reconnects = True
    with armed(lab, "agent", moment) as point:
        with held(lab, scene, "agent", "after-add-overlays"):
            scene.guest.domain().resume()
            scene.guest.alive()
        point.reached()
        scene.guest.domain().destroy()
    scene.finish(running=False)


@pytest.mark.soak
def test_a_guest_whose_host_dies_on_the_overlay_starts_on_the_other(lab, ceph, scene):
    scene.reconnects, scene.reusable = True, False
    scene.guest.define("b", scene.guest.xml(persistent=True))
    with armed(lab, "agent", "before-start-commit") as point:
        with held(lab, scene, "agent", "after-add-overlays"):
            scene.guest.domain().resume()
        point.reached()
        resumes(scene)
        with scene.guest.host_down():
            scene.guest.host = "b"
            scene.guest.insist_on_start(120).alive()
    scene.finish()


@pytest.mark.soak
def test_it_finishes_on_a_slow_cluster_with_the_default_pause(lab, scene):
    scene.reconnects = True
    with lab.slow(40):
        scene.start("--max-pause", "1s")
        scene.finish()


def test_another_image_that_takes_the_name_is_never_given_to_the_guest(lab, ceph, scene):
    scene.reconnects, scene.reusable = True, False
    with held(lab, scene, "agent", "before-start-copy-by-name"):
        lab.run("rbd", "rename", scene.image, scene.image + "-old")
        ceph.create(scene.image, ceph.size(scene.image + "-old"))
    assert lab.wait(scene.move)["error"]["code"] == "source-gone"
    assert scene.guest.alive().lost_writes(ceph, scene.image + "-old") == 0
    assert ceph.stored(scene.image) == 0 and not ceph.watchers(scene.image)


@pytest.mark.soak
@pytest.mark.parametrize("paused", [False, True])
def test_a_stalled_agent_cannot_copy_the_image_onto_itself(lab, ceph, scene, paused):
    """With its overlay gone, the job would be a whole copy, which begins by zeroing its target."""
    scene.reconnects, domain = True, scene.guest.domain()
    if paused:
        domain.suspend()
    with held(lab, scene, "agent", "before-start-copy-by-name", "--max-pause", "3s"):
        until(lambda: ceph.has_tombstone(scene.image), "the fence", 10)
        domain.blockCommit("vda", None, None, flags=libvirt.VIR_DOMAIN_BLOCK_COMMIT_ACTIVE)
        until(lambda: "ready='yes'" in scene.guest.xml(), "the commit")
        domain.blockJobAbort("vda", libvirt.VIR_DOMAIN_BLOCK_JOB_ABORT_PIVOT)
    lab.wait(scene.move)
    if paused:
        domain.resume()
    scene.finish()


@pytest.mark.soak
def test_a_rescue_would_blocklist_all_of_qemus_connections_and_no_bystander(lab, ceph, scene):
    scene.reconnects = True
    with armed(lab, "agent", "after-note-leaving") as point, ExitStack() as bystander:
        with held(lab, scene, "agent", "after-add-overlays"):
            bystander.enter_context(ceph.open(scene.image))
            others = set(ceph.watchers(scene.image)) - scene.watchers
        point.reached()
        overlay = f"{scene.pool}/poolshift-{scene.move}-overlay-1"
        qemu = {*ceph.watchers(scene.image), *ceph.watchers(overlay)} - others
        os.kill(scene.guest.pid(), signal.SIGKILL)
        point.release()
        until(lambda: f'{scene.move} message="cutover 1' in lab.log("agent-a"), "the rescue")
        listed = lab.run("ceph", "osd", "blocklist", "ls")
        assert len(qemu) == 3 and {one for one in qemu | others if one in listed} == qemu
    scene.finish(running=False)


@pytest.mark.soak
def test_a_dead_agents_job_leaves_the_name_closed(lab, ceph, scene):
    scene.reconnects = True
    with held(lab, scene, "agent", "before-note-leaving") as point, lab.killed("agent-a"):
        point.release()
        until(lambda: scene.guest.state() == "running", "the resumer")
        assert ceph.has_tombstone(scene.image)
    scene.finish()


@pytest.mark.soak
def test_a_guest_that_libvirt_is_wrong_about_is_restored_with_the_new_key(lab, ceph, guests, logins, image):
    old, new = logins
    guest = guests(old.disk(image)).define().start()
    with armed(lab, "agent", "after-note-leaving") as point:
        batch = lab.poolshift("reconnect", "--domain", guest.name, *new.options(), "--max-pause", "60s", "--detach")
        point.reached()
        pivot_behind_libvirt(guest)
    old.revoke()
    move = lab.poolshift("show", batch["id"])["entries"][0]["move"]
    assert lab.wait(move)["error"]["code"] == "libvirt-wrong"
    assert_proved(lab.poolshift("retry", move))
    guest.check_on(ceph, image)


def test_a_disk_keeps_its_config_file(lab, guests, image):
    host, port = lab.env["LAB_MON"].split(":")
    inside = f"<host name='{host}' port='{port}'/><config file='{lab.env['CEPH_CONF']}'/>"
    guest = guests(disk_xml(lab, image, inside=inside, beside="")).define().start_paused()
    reconnect(lab, "--domain", guest.name, "--monitors", f"{host}:{int(port) + 1}")
    assert "<config" in guest.xml() and "<config" in guest.xml(persistent=True)
    assert "old-user" in lab.findings("--domain", guest.name, "--without-user", "client.admin")


@pytest.mark.soak
def test_a_host_that_is_down_is_named_and_learns_of_it(lab, guests, logins, image):
    old, new = logins
    guest = guests(old.disk(image)).define()
    with lab.killed("agent-b"):
        guest.define("b")
        until(lambda: not lab.members()["agent-b"]["online"], "the host to be missed")
        assert reconnect(lab, "--domain", guest.name, *new.options())[0]["hosts_not_asked"] == ["agent-b"]
    until(lambda: new.name in guest.xml(persistent=True, host="b"), "the host to learn of it")
    until(lambda: f"names {image}, which was reconnected" in "".join(lab.members()["agent-b"]["notes"]), "the note")
    assert lab.poolshift("events")["events"][0]["result"] == "1 images: volumes.hdd in place"


def test_verify_finds_former_monitors_and_repair_mends_a_definition(lab, ceph, guests, image):
    host, port = lab.env["LAB_MON"].split(":")
    guest = guests(disk_xml(lab, image, inside=f"<host name='{host}' port='{port}'/><host name='127.0.0.9'/>"))
    guest.define().start_paused()
    outcomes = lab.poolshift("repair", "--domain", guest.name, "--yes", status=1)["repairs"]
    assert sorted(one["outcome"] for one in outcomes) == ["done", "refused"]
    assert "127.0.0.9" in guest.xml() and "127.0.0.9" not in guest.xml(persistent=True)
    assert "live XML" in lab.findings("--domain", guest.name)["stale-monitors"]["message"]
    reconnect(lab, "--domain", guest.name)
    assert lab.findings("--domain", guest.name) == {} and len(monitors_in(guest.xml())) == 1


def test_a_qemu_that_cannot_use_the_key_is_told_to_migrate_once(lab, ceph, guests, logins, image, name):
    """No librbd knows this type of key. The secret is private, so that only QEMU meets it."""
    guest = guests(logins[0].disk(image)).define().start()
    with Login(lab, f"later-{name}", private=True) as later:
        later.set_key(base64.b64encode(struct.pack("<HQH", 9, 0, 32) + bytes(32)))
        [entry] = lab.poolshift("reconnect", "--domain", guest.name, "--max-pause", "60s", *later.options(),
                                status=1)["entries"]
    assert entry["reason"]["code"] == "qemu-login" and "live-migrate" in entry["reason"]["remedy"]
    assert lab.poolshift("show", entry["move"])["cutover_attempts"] == 1 and later.name not in guest.xml()
    guest.check_on(ceph, image)
