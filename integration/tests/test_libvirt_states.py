"""The four states in which libvirt is wrong about a disk, or has done half of a pivot.

The first, a persistent XML that the pivot skips, is in test_guests.py.
"""
import os
import re
import signal

import pytest

from harness.failpoints import armed
from harness.guest import disk_xml
from scene import assert_proved, fast
from situations import held, pivot_behind_libvirt


def test_libvirtd_dies_before_the_pivot_and_the_job_is_still_there(lab, scene):
    with held(lab, scene, "agent", "before-pivot") as point, lab.killed("libvirtd-a"):
        point.release()
    assert scene.finish()["cutover_attempts"] == 1


@pytest.mark.parametrize("method", ["precopy", "mirror"])
def test_qemu_has_switched_and_libvirt_names_the_old_image(lab, ceph, scene, method):
    with held(lab, scene, "agent", "after-commit", "--method", method):
        pivot_behind_libvirt(scene.guest)
        assert scene.destination not in scene.guest.images() + scene.guest.images(persistent=True)
        assert ceph.watchers(scene.fenced()) and ceph.watchers(scene.destination)
        # The worst case: writes that only the destination has.
        scene.guest.domain().resume()
        boots = [report for report in scene.guest.alive().reports() if report[0] == "BOOT"]
    scene.finish()
    assert [report for report in scene.guest.reports() if report[0] == "BOOT"] == boots


@pytest.mark.soak
def test_the_same_under_a_transient_guest_needs_attention_and_its_remedy_works(lab, ceph, guests, image):
    guest = guests(disk_xml(lab, image))
    guest.connection().createXML(guest.definition)
    guest.alive()
    with armed(lab, "agent", "after-commit") as point:
        move = lab.start_move(image, "volumes", "--max-pause", "60s")
        point.reached()
        pivot_behind_libvirt(guest)
    job = lab.wait(move)
    assert (job["state"], job["error"]["code"], guest.state()) == ("needs-attention", "libvirt-wrong", "running")

    lab.env["LIBVIRT_DEFAULT_URI"] = lab.env["LAB_HOST_A"]
    for command in re.findall(r"`(.*?)`", job["error"]["remedy"]):
        lab.run("sh", "-c", command)
    assert_proved(lab.wait(move))
    assert guest.images() == [fast(image)] and not guest.domain().isPersistent()
    assert guest.alive().lost_writes(ceph, fast(image)) == 0


@pytest.mark.parametrize("point, method, remedy", [
    ("after-commit", "precopy", "mend"), pytest.param("after-commit", "precopy", "kill", marks=pytest.mark.soak),
    pytest.param("after-unpublish", "mirror", "mend", marks=pytest.mark.soak)])
def test_libvirt_has_lost_the_guest_which_needs_attention_and_each_remedy_works(
        lab, ceph, scene, point, method, remedy):
    guest, qemu = scene.guest, scene.guest.pid()
    with armed(lab, "agent", "before-give-up", "error") as giving_up:
        with held(lab, scene, "agent", point, "--method", method), lab.killed("libvirtd-a"):
            status = guest.status_file()
            status.write_text(re.sub(r"(<mirror [^>]*job=')copy", r"\1", status.read_text()))
        job = lab.wait(scene.move)
        giving_up.reached()
    assert (job["state"], job["error"]["code"]) == ("needs-attention", "guest-lost-by-libvirt")
    assert guest.state() == "stopped"

    if remedy == "kill":
        os.kill(qemu, signal.SIGTERM)
    else:
        guest.find_again()
    lab.poolshift("retry", scene.move)
    scene.finish(running=remedy == "mend")
