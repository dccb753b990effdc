"""The main job, the command line and the API."""
import json
import os
import pty
import re
import signal
import subprocess
from datetime import date, timedelta

import pytest

from harness.ceph import GIB, MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, Guest
from harness.lab import COORDINATORS, until
from scene import assert_proved, fast


def test_a_writing_guest_moves_with_its_snapshots_and_survives_a_hard_reboot(lab, ceph, image, name):
    ceph.snapshot(image, "golden", protect=True)
    ceph.fill(image, WRITTEN + 4 * MIB, 8 * MIB)
    ceph.snapshot(image, "daily")
    lab.run("rbd", "image-meta", "set", image, "owner", "a <b> & 'c'")
    lab.control("guest", name, image)
    guest = Guest(lab, name)
    try:
        before, definition = ceph.describe(image, start=WRITTEN), guest.xml(persistent=True)
        job = lab.poolshift("move", image, "--to", "volumes")

        assert_proved(job)
        assert (job["source"], job["destination"]) == (image, fast(image))
        assert (job["method"], job["host"], job["domain"]) == ("precopy", "agent-a", name)
        assert job["bytes_copied"] >= 16 * MIB and job["pause_ms"] > 0
        guest.check_on(ceph, fast(image))
        assert guest.xml(persistent=True) == definition.replace(image, fast(image))
        assert len(ceph.watchers(fast(image))) == 1
        assert ceph.describe(fast(image), start=WRITTEN) == before
        assert not ceph.exists(image) and ceph.leftovers(job["id"]) == []
        [retired] = ceph.trash("volumes.hdd", name)
        assert retired["deferment_end_time"].date() > date.today() + timedelta(days=6)
        assert lab.poolshift("verify", fast(image))["status"] == "ok"
        guest.reboot_hard().check_on(ceph, fast(image))
    finally:
        guest.remove()


def test_list_show_and_wait_report_the_same_job(lab, image):
    job = lab.poolshift("move", image, "--to", "volumes")
    assert lab.poolshift("show", job["id"]) == lab.poolshift("wait", job["id"]) == job
    assert [{**listed, "level": 3} for listed in lab.poolshift("list", "--limit", "1")["moves"]] == [job]
    assert [change["state"] for change in job["timeline"]] == [
        "queued", "planning", "copying", "catching-up", "cutting-over", "verifying", "retiring",
        "complete"]
    assert re.search(rf"{job['id']} +complete +{image} +{fast(image)}", lab.run("poolshift", "list"))
    assert "commit point" in lab.poolshift("cancel", job["id"], status=1)["error"]["message"]
    assert fast(image) in lab.poolshift("move", image, "--to", "volumes", status=1)["error"]["remedy"]


@pytest.mark.parametrize("source, pool, code", [
    ("volumes.hdd/absent", "volumes", "no-such-image"),
    ("absent/image", "volumes", "no-such-pool"),
    ("{}", "absent", "no-such-pool"),
    ("{}", "volumes/absent", "no-such-pool"),
    ("{}", "absent::volumes", "unknown-cluster"),
    ("{}", "volumes.hdd", "same-place"),
    ("{}", "volumes", "name-taken")])
def test_a_bad_move_is_refused_and_changes_nothing(lab, ceph, image, source, pool, code):
    ceph.create(fast(image))
    before = ceph.names("volumes"), ceph.names("volumes.hdd"), lab.poolshift("list")
    job = lab.poolshift("move", source.format(image), "--to", pool, status=1)
    assert (job["state"], job["error"]["code"]) == ("failed", code)
    assert job["error"]["remedy"]
    assert (ceph.names("volumes"), ceph.names("volumes.hdd"), lab.poolshift("list")) == before


@pytest.mark.parametrize("words, cause", [
    ("move image --to volumes", "is not an image"),
    ("move a/b@snap --to volumes", "'@'"),
    ("move a/b", "--to"),
    ("move a/b --to c --max-pause 5", "not a duration"),
    ("move a/b --to c --max-pause 0", "longest pause"),
    ("move a/b --to c --bandwidth fast", "not a number of bytes"),
    ("move a/b --to c --method magic", "--method"),
    ("list --config /absent", "/absent"),
    ("juggle", "subcommand")])
def test_bad_usage_exits_with_2_and_names_the_cause(lab, words, cause):
    result = lab.attempt("poolshift", *words.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr


@pytest.mark.parametrize("program", ["", "-agent", "-coordinator", "-guard"])
def test_every_program_has_help_and_a_version_and_no_failpoints(lab, program):
    assert f"poolshift{program} " in lab.run(f"poolshift{program}", "--help")
    assert re.fullmatch(rf"poolshift{program} \d+\.\d+\.\d+\n", lab.run(f"poolshift{program}", "--version"))
    with open(lab.run("which", f"poolshift{program}").strip(), "rb") as binary:
        assert b"failpoint" not in binary.read().lower()


def test_without_a_coordinator_it_exits_with_3_and_a_restart_carries_on(lab, scene):
    with armed(lab, "coordinator", "after-copy-head") as point:
        scene.start()
        point.reached()
        with lab.killed(*COORDINATORS):
            assert lab.poolshift("list", status=3)["error"]["code"] == "no-coordinator"
            assert lab.poolshift("verify", status=3)["status"] == "unknown"
    scene.finish()


def test_lab_up_brings_back_what_has_died(lab, image):
    for name in ("agent-b", "libvirtd-b", "coordinator-3", "mgr", "mon"):
        lab.control("kill", name)
    lab.control("up")
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))


def test_one_image_has_one_move_and_a_wait_can_time_out_and_cancel_leaves_nothing(lab, scene):
    move = scene.start("--bandwidth", "256K")
    refusal = lab.poolshift("move", scene.image, "--to", scene.pool, "--name", "other", status=1)
    assert move in refusal["error"]["message"]
    assert lab.poolshift("wait", move, "--timeout", "1s", status=4)["cancellable"]
    assert lab.poolshift("cancel", move)["state"] == "cancelled"
    assert lab.poolshift("wait", move, status=1)["state"] == "cancelled"
    scene.finish("cancelled")


def test_a_terminal_shows_progress_and_ctrl_c_detaches(lab, image):
    ours, theirs = pty.openpty()
    command = subprocess.Popen(["poolshift", "move", image, "--to", "volumes", "--bandwidth", "3M"],
                               env=lab.env, stderr=theirs)
    os.close(theirs)
    screen = ""
    while not re.search(r"copying|cutting-over", screen) or not re.search(
            r"\[#+ *\] [\d.]+ MiB copied, \d+% +[\d.]+ .iB/s +ETA \d", screen):
        screen += os.read(ours, 4096).decode()
    command.send_signal(signal.SIGINT)
    assert command.wait() == 130
    move = re.search(r"poolshift wait (\w+)", os.read(ours, 4096).decode())[1]
    piped = lab.attempt("poolshift", "wait", move)
    assert piped.returncode == 0 and "\x1b" not in piped.stdout + piped.stderr


def test_the_api_accepts_a_move_once_for_each_idempotency_key(lab, image, name):
    leader = lab.leader()
    url = lab.url(leader) + "/v1/moves"
    body = json.dumps({"source": image, "to": "volumes"})
    status, headers, job = lab.post(url, body, Idempotency_Key=name)
    assert (status, headers["Location"], job["level"]) == (202, f"/v1/moves/{job['id']}", 3)
    assert lab.post(url, body, Idempotency_Key=name)[2]["id"] == job["id"]
    assert_proved(lab.wait(job["id"]))
    assert lab.post(url, body, Idempotency_Key=name)[2]["id"] == job["id"]
    assert lab.post(url, body.replace('"volumes"', '"other"'), Idempotency_Key=name)[0] == 409

    standby = lab.url(next(one for one in COORDINATORS if one != leader))
    until(lambda: lab.post(standby + "/v1/moves", body)[1]["Location"] == url, "a redirect to the leader")


@pytest.mark.parametrize("body, cause", [
    ("{", "cannot be read"), ("[]", "object"), ('{"source": 5}', "'source' must be a string"),
    ('{"sorce": "a/b"}', "'sorce' is unknown"), ('{"level": 4}', "level 4"),
    ('{"source": "a/b"}', "`to` or `type`"), pytest.param("[" * 100 + "]" * 100, "nested", id="deep")])
def test_the_api_refuses_a_bad_body_with_its_cause(lab, body, cause):
    status, _, reply = lab.post(lab.url(lab.leader()) + "/v1/moves", body)
    assert status == 400 and cause in reply["error"]["message"]


def memory(pid, field):
    with open(f"/proc/{pid}/status") as status:
        return int(re.search(rf"{field}:\s+(\d+)", status.read())[1]) * 1024


@pytest.mark.soak
def test_a_copy_goes_on_under_a_new_leader_in_bounded_memory(lab, ceph, name):
    size = 4 * GIB
    image = ceph.create(f"volumes.hdd/{name}", size)
    ceph.fill(image, 0, size)
    digest = ceph.digest(image)

    move = lab.start_move(image, "volumes")
    until(lambda: lab.poolshift("show", move)["bytes_copied"] > size / 4, "a quarter")
    with lab.killed(lab.leader()):
        staging = f"volumes/poolshift-{move}-staging"
        before_the_kill = ceph.allocated(staging)
        with armed(lab, "coordinator", "before-copy-head") as point:
            successor = lab.control("pid", point.reached())
            checkpoint = lab.poolshift("show", move)["bytes_copied"]
            with open(f"/proc/{successor}/clear_refs", "w") as reset_peak:
                reset_peak.write("5")
            idle = memory(successor, "VmRSS")
        job = lab.wait(move)
    assert_proved(job)
    repeated = before_the_kill + (job["bytes_copied"] - checkpoint) - size
    growth = memory(successor, "VmHWM") - idle
    print(f"repeated {repeated // MIB} MiB, grew by {growth // MIB} MiB from {idle // MIB} MiB")
    assert repeated <= 0.05 * size
    assert growth < 256 * MIB
    assert ceph.digest(fast(image)) == digest
    lab.run("rbd", "rm", fast(image))
