"""A host that is down, or in maintenance, holds up only its own disks."""
import json
import re
import time

import libvirt
import pytest
import rbd

from harness.guest import disk_xml
from harness.lab import request, until
from scene import assert_proved, fast, gaps
from situations import held


def waiting(lab, move, code):
    return until(lambda: (why := lab.poolshift("show", move).get("waiting", {})).get("code") == code and why, code)


def on_b(guest):
    guest.host = "b"
    return guest.define()


def test_its_own_disk_waits_and_it_learns_of_the_other_moves_when_it_returns(lab, ceph, guests, image, name):
    own, reused = (ceph.create(f"volumes.hdd/{name}-{part}") for part in ("own", "reused"))
    known = on_b(guests(disk_xml(lab, own)))
    lab.poolshift("verify", own)
    with lab.killed("agent-b"):
        forgotten, doubtful = (on_b(guests(disk_xml(lab, one))) for one in (image, reused))
        waits = lab.start_move(own, "volumes")
        why = waiting(lab, waits, "host-unreachable")["message"]
        assert "agent-b" in why and known.name in why
        batch = lab.poolshift("move", image, reused, "--to", "volumes")
        assert batch["hosts_not_asked"] == ["agent-b"] and "agent-b" in gaps(batch)["absent-hosts"]
        with pytest.raises(libvirt.libvirtError):
            forgotten.start_paused()
        # Neither a new leader nor a purge makes it forget.
        lab.restart(lab.leader())
        again = lab.poolshift("move", fast(image), "--to", "volumes", "--name", name + "-later")
        assert_proved(again)
        assert again["hosts_not_asked"] == ["agent-b"]
        lab.poolshift("purge", batch["id"], again["id"], "--now", "--yes")
        ceph.create(reused)
        assert lab.members()["agent-b"]["missed_moves"] == 3
        assert re.search(r"agent-b +The disks that it named .* ago wait", lab.run("poolshift", "fleet", "status"))
        waiting(lab, waits, "host-unreachable")

    job = lab.wait(waits)
    assert_proved(job)
    assert "hosts_not_asked" not in job and known.images(persistent=True) == [fast(own)]
    until(lambda: lab.members()["agent-b"]["missed_moves"] == 0, "it to learn")
    assert forgotten.start_paused().images() == [again["destination"]] and doubtful.images() == [reused]
    notes = lab.members()["agent-b"]["notes"]
    assert any(doubtful.name in note and "another image has the old name" in note for note in notes), notes


def test_a_lock_without_a_watch_may_be_a_guest_of_the_absent_host(lab, image):
    lab.poolshift("verify", image)
    lab.run("rbd", "lock", "add", image, "auto 1")
    with lab.killed("libvirtd-b"):
        move = lab.start_move(image, "volumes")
        assert "agent-b" in waiting(lab, move, "silent-lock-owner")["message"]
        [lock] = json.loads(lab.run("rbd", "lock", "ls", image, "--format", "json"))
        lab.run("rbd", "lock", "rm", image, lock["id"], lock["locker"])
        assert_proved(lab.wait(move))


def test_an_image_that_takes_no_lock_waits_for_every_host(lab, image):
    lab.run("rbd", "feature", "disable", image, "fast-diff", "object-map", "exclusive-lock")
    lab.poolshift("verify", image)
    with lab.killed("libvirtd-b"):
        move = lab.start_move(image, "volumes")
        assert "no exclusive lock" in waiting(lab, move, "host-unreachable")["message"]
    assert_proved(lab.wait(move))


@pytest.mark.soak
def test_a_guest_that_was_cut_off_before_its_first_write_cannot_write_to_the_retired_source(lab, ceph, guests, image):
    lab.poolshift("verify", image)
    with lab.killed("agent-b"):
        guest = on_b(guests(disk_xml(lab, image))).start_paused()
        with guest.stalled():
            until(lambda: not ceph.watchers(image), "its watch to lapse", 90, 2)
            job = lab.poolshift("move", image, "--to", "volumes")
        guest.domain().resume()
        until(lambda: guest.count("BOOT"), "the boot", guest.patience)
        time.sleep(10)
        assert guest.count("ACK") == 0
        guest.domain().destroy()
    assert_proved(job)
    lab.await_fleet()
    repair = "poolshift", "repair", "--domain", guest.name, "--yes"
    until(lambda: lab.attempt(*repair) and guest.images() == [fast(image)], "its definition to be changed", 90, 2)
    guest.start().check_on(ceph, fast(image))


@pytest.mark.parametrize("sequel", ["purge", "undo"])
def test_a_source_that_was_locked_against_an_absent_host_can_be_purged_or_gone_back_to(lab, ceph, image, name, sequel):
    lab.poolshift("verify", image)
    with lab.killed("libvirtd-b"):
        move = lab.poolshift("move", image, "--to", "volumes")["id"]
        assert lab.poolshift("undo", move, status=1)["error"]["code"] == "host-unreachable"
    [retired] = ceph.trash("volumes.hdd", name)
    with ceph.pool("volumes.hdd") as pool, rbd.Image(pool, image_id=retired["id"], read_only=True) as opened:
        assert [cookie for _, cookie, _ in opened.list_lockers()["lockers"]] == ["poolshift-retired"]
    if sequel == "purge":
        lab.poolshift("purge", move, "--now", "--yes")
    else:
        assert_proved(lab.poolshift("undo", move))
        ceph.fill(image, 0, 4096)
    assert ceph.trash("volumes.hdd", name) == []


@pytest.mark.soak
def test_a_host_that_never_answers_holds_up_no_other_disk(lab, scene):
    lab.poolshift("verify", scene.image)
    with lab.stalled("agent-b"):
        lab.poolshift("verify", scene.image, status=3)
        scene.start()
        assert scene.finish()["hosts_not_asked"] == ["agent-b"]
    until(lambda: lab.members()["agent-b"]["missed_moves"] == 0, "it to learn")


def test_a_host_in_maintenance_takes_no_cutover_and_raises_no_alert(lab, ceph, image, defined):
    def metric(name):
        text = request(lab.identity(), "GET", lab.url(lab.leader()) + "/metrics")[2]
        return float(re.search(rf"^poolshift_{re.escape(name)} (.*)", text, re.M)[1])
    defined.start_paused()
    assert lab.poolshift("fleet", "maintenance", "enter", "coordinator-1", status=2)["error"]["code"] == "bad-request"
    assert "one of: enter, exit" in lab.attempt("poolshift", "fleet", "maintenance", "on", "agent-a").stderr
    assert "may be stopped" in lab.run("poolshift", "fleet", "maintenance", "enter", "agent-a")
    try:
        move = lab.start_move(image, "volumes")
        assert "agent-a" in waiting(lab, move, "maintenance")["message"]
        assert lab.poolshift("show", move)["cutover_attempts"] == 0
        defined.migrate()
        job = lab.wait(move)
        assert_proved(job)
        assert job["host"] == "agent-b"
        with lab.killed("agent-a"):
            until(lambda: not lab.members()["agent-a"]["online"], "it to be offline")
            assert (metric('members_offline{role="agent"}'), metric("members_in_maintenance")) == (0, 1)
            assert all(check["ok"] for check in lab.poolshift("doctor", status=None)["checks"]
                       if check["member"] == "agent-a")
            lab.poolshift("fleet", "maintenance", "exit", "agent-a")
            assert metric('members_offline{role="agent"}') == 1
    finally:
        lab.poolshift("fleet", "maintenance", "exit", "agent-a")
    defined.check_on(ceph, fast(image))


def test_entering_maintenance_waits_for_the_hosts_cutover(lab, scene):
    enter = "fleet", "maintenance", "enter", f"agent-{scene.guest.host}"
    try:
        with held(lab, scene, "agent", "before-copy-rest"):
            result = lab.attempt("poolshift", *enter, "--timeout", "300ms")
            assert result.returncode == 4 and scene.move in result.stderr
        lab.poolshift(*enter)
        assert not lab.poolshift("show", scene.move)["cancellable"]
    finally:
        lab.poolshift("fleet", "maintenance", "exit", enter[-1])
    scene.finish()
