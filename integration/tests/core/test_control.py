"""An operator's control of a batch, and the record of who asked for what."""
import csv
import io
import json
import re
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import COORDINATORS, until
from scene import assert_proved, fast


def events(lab, *options):
    return lab.poolshift("events", *options)["events"]


def rows_of(lab, *words):
    return list(csv.DictReader(io.StringIO(lab.run("poolshift", *words, "--format", "csv"))))


def filled(ceph, name, count, size=MIB):
    images = [ceph.create(f"volumes.hdd/{name}-{index}", 64 * MIB) for index in range(count)]
    for image in images:
        ceph.fill(image, 0, size)
    return images


def test_each_change_is_recorded_with_who_when_and_its_result(lab, ceph, image, defined):
    start = datetime.now(timezone.utc).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    note = '=CHG-7, "Müller"'
    batch = lab.poolshift("move", "--domain", defined.name, "--to", "volumes", "--note", note)
    move = batch["entries"][0]["move"]
    lab.poolshift("move", image, "--to", "volumes", status=1)
    for looking in (("purge", "--dry-run"), ("verify", fast(image)), ("move", fast(image), "--to", "x", "--dry-run")):
        lab.attempt("poolshift", *looking)
    lab.poolshift("purge", move, "--now", "--yes", "--note", "CHG-8")
    purge, refused, moved = events(lab, "--since", start)
    fields = ("by", "what", "subject", "note", "outcome")
    assert [tuple(one[field] for field in fields) for one in (moved, refused, purge)] == [
        ("admin", "move", batch["id"], note, "done"), ("admin", "move", image, "", "refused"),
        ("admin", "purge", move, "CHG-8", "done")]
    assert refused["result"].startswith("no-such-image") and f"removed {image} (id " in purge["result"]
    assert [one["note"] for one in rows_of(lab, "events", "--since", start)] == ["CHG-8", "", "'" + note]
    assert events(lab, "--limit", "1", "--after", purge["id"]) == [refused]
    assert "admin asks: purge (CHG-8)" in lab.run("poolshift", "show", move)
    assert f"admin has purged its source, {image}" in lab.log(lab.leader())
    [row] = rows_of(lab, "show", batch["id"])
    assert start <= row["started"] <= row["ended"] and row["guests"] == f"{defined.name} on agent-a"
    assert "source-unchanged" in row["checks"] and row["since"].startswith("its source was purged by admin at ")
    assert lab.poolshift("cancel", move, "--note", "x" * 501, status=2)["error"]["code"] == "bad-request"


def test_an_undone_volume_reads_as_undone_and_a_move_can_be_repeated(lab, ceph, name):
    images = filled(ceph, name, 2)
    batch = lab.poolshift("move", *images, "--to", "volumes")
    first = batch["entries"][0]["move"]
    assert lab.poolshift("move", images[0], "--to", "volumes", "--if-needed")["id"] == first
    ceph.create(images[1])
    assert lab.poolshift("move", images[1], "--to", "volumes", "--if-needed", status=1)["error"]["code"] == "name-taken"
    undo = lab.poolshift("undo", fast(images[0]))
    assert lab.poolshift("show", first)["undone_by"] == undo["id"]
    assert re.search(rf"{first} +undone ", lab.run("poolshift", "list", "--image", images[0]))
    assert "2 of 2 complete, 1 of them undone since" in lab.run("poolshift", "show", batch["id"])
    assert [one["since"] for one in rows_of(lab, "show", batch["id"])] == [f"undone by move {undo['id']}", ""]
    assert lab.poolshift("move", images[0], "--to", "volumes", "--if-needed")["id"] > undo["id"]
    assert re.search(rf"{batch['id']} +complete +volumes.hdd +volumes +20\S+Z +admin ",
                     lab.run("poolshift", "list", "--batches"))


def test_a_window_is_changed_and_the_copy_kept(lab, image):
    day = datetime.now(timezone.utc).date() + timedelta(days=2)
    move = "move", image, "--to", "volumes", "--detach", "--window"
    assert "will not open" in lab.poolshift(*move, "2020-02-02 10:00-11:00", status=2)["error"]["message"]
    batch = lab.poolshift(*move, f"{day}..{day + timedelta(days=9)} 10:00-11:00")["id"]
    shown = until(lambda: (now := lab.poolshift("show", batch))["waits"] and now, "the window")
    assert shown["window_opens"] == f"{day}T10:00:00.000Z" and shown["left_ms"] > 24 * 3_600_000
    assert f"opens at {day}T10:00Z" in lab.run("poolshift", "show", batch)
    assert "Paused" in lab.run("poolshift", "pause", batch)
    lab.poolshift("resume", batch)
    later = lab.poolshift("reschedule", batch, "--window", f"{day} 12:00-13:00 Asia/Kathmandu")
    assert later["window_opens"] == f"{day}T06:15:00.000Z"
    lab.poolshift("reschedule", batch, status=2)
    lab.poolshift("reschedule", batch, "--now")
    ended = lab.poolshift("wait", batch)
    assert ended["bytes_copied"] == shown["bytes_copied"] == 8 * MIB


def test_a_batchs_moves_share_its_bandwidth(lab, ceph, name):
    start = time.monotonic()
    batch = lab.poolshift("move", *filled(ceph, name, 4, 8 * MIB), "--to", "volumes", "--batch-bandwidth", "8M")
    # The first write of each move is not held back.
    assert time.monotonic() - start > 3 and batch["bandwidth"] == 8 * MIB
    batch = lab.poolshift("undo", batch["id"], "--batch-bandwidth", "64K", "--window", "2199-01-01 01:00-02:00",
                          "--detach")["id"]
    assert "bandwidth" not in lab.poolshift("limit", batch, "--batch-bandwidth", "0")
    lab.poolshift("cancel", batch)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_saved_plan_takes_only_what_it_listed_as_it_was(lab, ceph, guests, name, tmp_path, encoding):
    same, grown, attached, replaced, gone = filled(ceph, name, 5)
    plan = lab.run("poolshift", "drain", "volumes.hdd", "--to", "volumes", "--match", name + "*", "--dry-run",
                   "--format", "json")
    (file := tmp_path / "plan.json").write_text(plan.replace("\n", "\r\n"), encoding)
    ceph.fill(same, 8 * MIB, MIB)
    lab.run("rbd", "resize", grown, "--size", "128M")
    guest = guests(disk_xml(lab, attached)).define()
    for image in (replaced, gone):
        lab.run("rbd", "rm", image)
    late = [ceph.create(one, 64 * MIB) for one in (replaced, f"volumes.hdd/{name}-late")][1]
    foreseen = lab.poolshift("apply", file, "--dry-run", status=1)["entries"]
    assert [one["source"] for one in foreseen if one["state"] == "planned"] == [same] and ceph.exists(same)
    batch = lab.poolshift("apply", file, status=1)
    found = {one["source"]: one.get("reason", {}).get("message", one["state"]) for one in batch["entries"]}
    assert found.keys() == {same, grown, attached, replaced, gone} and found[same] == "complete"
    assert "size was '67108864'" in found[grown] and f"is '{guest.name}'" in found[attached]
    assert "id was" in found[replaced] and "there is no image" in found[gone]
    assert batch["warnings"] == [f"{late} is not in the plan, and is left out"] and ceph.exists(late)
    [event] = [one for one in events(lab) if one["subject"] == batch["id"]]
    assert (event["what"], event["result"]) == ("apply", "5 images: volumes.hdd to volumes")
    assert lab.poolshift("retry", batch["id"])["counts"]["skipped"] == 1
    for text in (plan[:len(plan) // 2], json.dumps(batch), ""):
        file.write_text(text)
        assert "plan" in lab.poolshift("apply", file, status=2)["error"]["message"]


def test_an_operator_steers_any_job_and_destroys_nothing(lab, ceph, image, name, tmp_path):
    config = tmp_path / "operator.toml"
    config.write_text((lab.dir / "etc/poolshift.toml").read_text().replace(
        str(lab.identity()), str(lab.enrol(name, "operator"))))

    def operator(*words, status=0):
        return lab.poolshift(*words, "--config", config, status=status)
    batch = lab.poolshift("move", image, "--to", "volumes", "--window", "2199-01-01 01:00-02:00", "--detach")["id"]
    for words in (("pause", batch), ("resume", batch), ("fleet", "maintenance", "enter", "agent-b"),
                  ("fleet", "maintenance", "exit", "agent-b"), ("reschedule", batch, "--now"), ("wait", batch)):
        operator(*words)
    assert operator("purge", batch, "--now", "--dry-run")["sources"][0]["removed"]
    for words in (("purge", batch, "--now", "--yes"), ("token", "friend", "--role", "operator"),
                  ("fleet", "remove", "agent-b", "--force"),
                  ("repair", "--yes"), ("state", "move", "--to", "volumes"), ("forget", batch[6:])):
        assert operator(*words, status=1)["error"]["code"] == "forbidden"
    assert ceph.trash("volumes.hdd", name)
    assert [(one["role"], one["what"]) for one in events(lab) if one["by"] == name and one["outcome"] == "refused"] == [
        ("operator", what) for what in ("forget", "state move", "repair", "fleet remove", "token", "purge")]

    token = lab.poolshift("token", "friend", "--role", "operator")["token"]
    assert "--into" in lab.poolshift("join", token, status=1)["error"]["remedy"]

    def users():
        return {one["name"]: one["role"] for one in lab.poolshift("users")["users"]}
    assert (users()[name], users()["admin"]) == ("operator", "admin") and "agent-a" not in users()
    lab.poolshift("fleet", "remove", name, "--force")
    assert name not in users()


def test_a_guests_local_disk_is_listed_as_left_behind(lab, guests, image):
    local = "<disk type='file'><source file='/srv/scratch.img'/><target dev='vdb' bus='virtio'/></disk>"
    guest = guests(disk_xml(lab, image) + local).define()
    assert lab.poolshift("move", "--domain", guest.name, "--to", "volumes")["warnings"] == [
        f"vdb (/srv/scratch.img) of {guest.name} is not on RBD, and is left behind"]


def test_help_and_usage_errors(lab):
    assert lab.run("poolshift", "help", "move") == lab.run("poolshift", "move", "--help")
    for words in (("move", "a/b"), ("move", "--frob"), ("frob",), ("move", "a/b", "--to", ""), ("show",),
                  ("move", "a/b", "--to", "c", "--max-pause", "soon")):
        assert lab.poolshift(*words, status=2)["error"]["code"] == "bad-request"


def move_journal(lab, ceph, pool):
    """The lab's coordinators may write to no other pools than those for RBD."""
    assert lab.poolshift("state", "move", "--to", pool, status=1)["error"]["code"] == "conflict"
    ceph.command("osd pool application disable", pool=pool, app="rbd", yes_i_really_mean_it=True)
    try:
        return until(lambda: (moved := lab.poolshift("state", "move", "--to", pool, status=None)).get("pool") and moved,
                     "the journal to move")
    finally:
        ceph.command("osd pool application enable", pool=pool, app="rbd")


def test_the_journal_moves_under_a_move_and_a_coordinator_finds_it_by_the_old_pool(lab, ceph, scene, pool):
    sleeper = next(one for one in COORDINATORS if one != lab.leader())
    with lab.killed(sleeper), armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        history = lab.poolshift("list")["moves"][1:]
        assert move_journal(lab, ceph, pool) == {"level": 3, "pool": pool}
    try:
        assert_proved(scene.finish())
        with lab.killed(*set(COORDINATORS) - {sleeper}):
            assert until(lambda: lab.poolshift("fleet", "status", status=None).get("leader"), "a leader") == sleeper
        assert lab.poolshift("list")["moves"][1:] == history
        assert [one["outcome"] for one in events(lab) if one["what"] == "state move"][0] == "done"
        assert "set journal_pool" in str(lab.poolshift("safe-to-delete", "poolshift", status=1)).lower()
        assert lab.poolshift("state", "backup", lab.dir / "moved")["records"] > len(history)
        move_journal(lab, ceph, "volumes")
        assert "journal" in [one["code"] for one in lab.poolshift("safe-to-delete", pool, status=1)["reasons"]
                             if "journal_pool" in one["remedy"]]
    finally:
        lab.poolshift("state", "move", "--to", "poolshift")
        lab.restart(*COORDINATORS)
        lab.await_fleet()
