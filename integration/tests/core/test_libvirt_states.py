"""The four states in which libvirt is wrong about a disk, or has done half of a pivot.

The first, a persistent XML that the pivot skips, is in test_guests.py.
"""
import os
import re
import signal

import libvirt
import pytest

from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from scene import assert_proved, fast, warns_of_stop
from situations import break_status_file, held, lose_guest, pivot_behind_libvirt


def test_libvirtd_dies_before_the_pivot_and_the_job_is_still_there(lab, scene):
    with held(lab, scene, "agent", "before-pivot") as point, lab.killed("libvirtd-a"):
        point.release()
    assert scene.finish()["cutover_attempts"] == 1


def await_silent_qemu(guest):
    def waits():
        state, _, milliseconds = guest.domain().controlInfo()
        return state == libvirt.VIR_DOMAIN_CONTROL_OCCUPIED and milliseconds > 1000
    until(waits, "libvirt to wait for QEMU")


@pytest.mark.soak
def test_libvirtd_dies_while_qemu_owes_it_a_reply_and_its_successor_may_end_the_guest(lab, ceph, guests, image):
    guest = guests(disk_xml(lab, image)).define().start()
    with armed(lab, "agent", "before-start-copy") as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "volumes", "--max-pause", "60s", "--detach")["id"]
        point.reached()
        # QEMU opens the destination, and so waits for the monitor.
        with lab.stalled("mon"):
            point.release()
            await_silent_qemu(guest)
            lab.control("kill", "libvirtd-a")
            lab.control("start", "libvirtd-a")
            await_silent_qemu(guest)
    ended = lab.poolshift("wait", batch)
    assert_proved(lab.poolshift("show", ended["entries"][0]["move"]))
    # It is a race in QEMU whether the new libvirtd gets that reply.
    assert warns_of_stop(ended["warnings"], guest) == guest.ended_by_libvirt()
    if guest.ended_by_libvirt():
        guest.start()
    guest.check_on(ceph, fast(image))


@pytest.mark.parametrize("method", ["precopy", "mirror"])
def test_qemu_has_switched_and_libvirt_names_the_old_image(lab, ceph, scene, method):
    with held(lab, scene, "agent", "after-commit", "--method", method):
        pivot_behind_libvirt(scene.guest)
        assert scene.destination not in scene.guest.images() + scene.guest.images(persistent=True)
        assert ceph.watchers(scene.fenced()) and ceph.watchers(scene.destination)
        # The worst case: writes that only the destination has.
        scene.guest.domain().resume()
        boots = [report for report in scene.guest.alive().reports() if report[0] == "BOOT"]
    lab.wait(scene.move)
    assert scene.guest.alive().images(persistent=True) == [scene.destination]
    scene.allow_save()
    scene.finish()
    assert [report for report in scene.guest.reports() if report[0] == "BOOT"] == boots


def save_image(lab, guest):
    return lab.dir / f"host-a/lib/qemu/save/{guest.name}.save"


def test_libvirtd_dies_at_the_end_of_the_restore_and_leaves_the_guest_paused_beside_its_save_image(lab, scene):
    guest = scene.guest
    with armed(lab, "agent", "before-restore-guest") as restoring:
        with held(lab, scene, "agent", "after-commit"):
            pivot_behind_libvirt(guest)
        scene.allow_save()
        restoring.reached()
        spent = save_image(lab, guest).read_bytes()
        guest.start_paused()
        with lab.killed("libvirtd-a"):
            save_image(lab, guest).write_bytes(spent)
        assert guest.domain().hasManagedSaveImage()
    scene.finish()
    assert not save_image(lab, guest).exists()


def test_a_save_that_was_cut_short_holds_up_no_move(lab, scene):
    with lab.killed("libvirtd-a"):
        save_image(lab, scene.guest).write_bytes(b"LibvirtQemudPart".ljust(4096, b"\0"))
    assert scene.guest.domain().hasManagedSaveImage()
    scene.start()
    scene.finish()
    scene.guest.domain().managedSaveRemove()


@pytest.mark.soak
def test_a_guest_that_cannot_be_saved_runs_on_and_its_move_needs_attention(lab, scene):
    on_host = ["nsenter", "-t", lab.control("pid", "libvirtd-a"), "-m", "-r"]
    lab.run(*on_host, "mount", "-t", "tmpfs", "-o", "size=1m", "small", "/var/lib/libvirt/qemu/save")
    try:
        with held(lab, scene, "agent", "after-commit"):
            pivot_behind_libvirt(scene.guest)
        scene.allow_save()
        error = lab.wait(scene.move)["error"]
    finally:
        lab.run(*on_host, "umount", "/var/lib/libvirt/qemu/save")
    assert error["code"] == "libvirt-wrong" and "cannot save the guest" in error["message"]
    assert scene.guest.alive().state() == "running"
    lab.poolshift("retry", scene.move)
    scene.finish()


@pytest.mark.soak
def test_a_wrong_libvirt_under_a_transient_guest_needs_attention_and_its_remedy_works(lab, ceph, guests, image):
    guest = guests(disk_xml(lab, image))
    guest.connection().createXML(guest.definition)
    guest.alive()
    with armed(lab, "agent", "after-commit") as point:
        move = lab.start_move(image, "volumes", "--max-pause", "60s")
        point.reached()
        pivot_behind_libvirt(guest)
    job = lab.wait(move)
    assert (job["state"], job["error"]["code"], guest.state()) == ("needs-attention", "libvirt-wrong", "running")

    [command] = re.findall(r"`(.*?)`", job["error"]["remedy"])
    lab.run(*command.split())
    assert_proved(lab.wait(move))
    assert guest.images() == [fast(image)] and not guest.domain().isPersistent()
    assert guest.alive().lost_writes(ceph, fast(image)) == 0 and guest.count("BOOT") == 1


@pytest.mark.parametrize("point, method", [
    ("after-commit", "precopy"), pytest.param("after-unpublish", "mirror", marks=pytest.mark.soak)])
def test_a_guest_that_libvirt_has_lost_is_found_again_without_an_operator(lab, scene, point, method):
    qemu = scene.guest.pid()
    lose_guest(lab, scene, point, "--method", method)
    scene.finish()
    assert scene.guest.pid() == qemu


def test_a_lost_guest_that_answers_no_ping_is_not_taken_for_dead(lab, ceph, scene):
    guest, qemu = scene.guest, scene.guest.pid()
    [watcher] = ceph.watchers(scene.image)
    mended = lab.log("agent-a").count("It is mended")
    with held(lab, scene, "agent", "after-commit") as reached, guest.stalled():
        with lab.killed("libvirtd-a"):
            break_status_file(guest)
        reached.release()
        until(lambda: ceph.blocklisted(watcher) or lab.log("agent-a").count("It is mended") > mended,
              "the agent's verdict")
    assert not ceph.blocklisted(watcher)
    scene.finish()
    assert guest.pid() == qemu


@pytest.mark.soak
@pytest.mark.parametrize("remedy", ["restart", "kill"])
def test_a_lost_guest_needs_attention_if_the_agent_may_not_restart_libvirtd(lab, scene, remedy):
    guest, qemu = scene.guest, scene.guest.pid()
    with lab.configured(["agent-a"], "libvirt_restart = []\n"):
        with armed(lab, "agent", "before-give-up", "error") as giving_up:
            lose_guest(lab, scene, "after-commit")
            job = lab.wait(scene.move)
            giving_up.reached()
        assert (job["state"], job["error"]["code"]) == ("needs-attention", "guest-lost-by-libvirt")
        assert "is mended" in job["error"]["message"] and guest.state() == "stopped"

        if remedy == "kill":
            os.kill(qemu, signal.SIGTERM)
        else:
            lab.control("restart", "libvirtd-a")
        [command] = re.findall(r"`(.*?)`", job["error"]["remedy"])
        lab.run(*command.split())
        scene.finish(running=remedy == "restart")
