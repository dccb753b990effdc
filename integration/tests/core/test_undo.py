"""Going back onto a retired source."""
import re

import pytest
import rbd

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from scene import assert_proved, fast, fenced


def write_times(ceph, pool, image_id):
    with ceph.pool(pool) as opened:
        return {one.key: opened.stat(one.key) for one in opened.list_objects()
                if one.key.startswith(f"rbd_data.{image_id}.")}


def test_it_writes_only_what_changed_and_carries_the_snapshots_back(lab, ceph, guests, name):
    image = ceph.create(f"volumes.hdd/{name}", 100 * MIB, order=20)
    ceph.fill(image, 0, 100 * MIB)
    for snapshot in ("kept", "dropped"):
        ceph.snapshot(image, snapshot)
    original = ceph.identity(image)
    before = write_times(ceph, "volumes.hdd", original)
    move = lab.poolshift("move", image, "--to", "volumes", "--name", name + "-new")
    moved = move["destination"]
    ceph.fill(moved, 7 * MIB, MIB)
    ceph.snapshot(moved, "since", protect=True)
    lab.run("rbd", "snap", "rm", moved + "@dropped")
    lab.run("rbd", "image-meta", "set", moved, "owner", "me")
    expected, guest = ceph.describe(moved), guests(disk_xml(lab, moved)).define().start_paused()

    assert lab.poolshift("undo", move["id"], "--dry-run")["destination"] == image
    undo = lab.poolshift("undo", move["id"], "--verify", "full")
    assert_proved(undo)
    assert MIB <= undo["bytes_copied"] <= move["bytes_copied"] * 0.05
    after = write_times(ceph, "volumes.hdd", original)
    assert len([key for key in before if before[key] != after[key]]) == 1
    assert (ceph.identity(image), ceph.describe(image), guest.images()) == (original, expected, [image])
    assert not ceph.exists(moved) and lab.findings(image) == {}
    guest.domain().destroy()
    guest.start_paused()
    assert f"undone, by move {undo['id']}" in lab.poolshift("undo", move["id"], status=1)["error"]["message"]
    [purged] = lab.poolshift("purge", move["id"], undo["id"], "--now", "--yes")["sources"]
    assert purged["image"] == moved and ceph.describe(image) == expected


@pytest.mark.parametrize("deed, cause", [
    ("purge", "purged"), ("remove", "removed"), ("write", "changed"), ("restore", "restored")])
def test_a_source_that_was_purged_or_touched_leads_to_an_ordinary_move(lab, ceph, image, name, deed, cause):
    original, expected = ceph.identity(image), ceph.describe(image)
    move = lab.poolshift("move", image, "--to", "volumes")["id"]
    with ceph.pool("volumes.hdd") as pool:
        if deed == "purge":
            lab.poolshift("purge", move, "--now", "--yes")
        elif deed == "remove":
            rbd.RBD().trash_remove(pool, original, force=True)
        elif deed == "restore":
            rbd.RBD().trash_restore(pool, original, name + "-mine")
        else:
            with rbd.Image(pool, image_id=original) as old:
                old.write(b"someone's", 0)
    error = lab.poolshift("undo", move, status=1)["error"]
    assert error["code"] == "cannot-undo" and cause in error["message"]
    if deed == "write":
        assert "written to" in lab.poolshift("purge", move, "--now", "--yes", status=1)["sources"][0]["detail"]
    lab.run("bash", "-ec", re.search("`(.*)`", error["remedy"])[1])
    assert ceph.describe(image) == expected and ceph.identity(image) != original


def test_a_cancelled_undo_puts_the_source_back_and_can_be_asked_for_again(lab, ceph, image):
    ceph.snapshot(image, "dropped")
    lab.run("rbd", "image-meta", "set", image, "owner", "me")
    original, before = ceph.identity(image), ceph.describe(image)
    move = lab.poolshift("move", image, "--to", "volumes")["id"]
    lab.run("rbd", "snap", "rm", fast(image) + "@dropped")
    ceph.fill(fast(image), 0, MIB)
    ceph.snapshot(fast(image), "since")
    expected = ceph.describe(fast(image))
    with armed(lab, "coordinator", "after-copy-head") as point:
        undo = lab.poolshift("undo", move, "--detach")["id"]
        point.reached()
        assert undo in lab.poolshift("purge", move, "--now", "--yes", status=1)["sources"][0]["detail"]
        lab.poolshift("cancel", undo, "--detach")
    assert lab.wait(undo)["state"] == "cancelled" and ceph.trash("volumes.hdd", f"poolshift-{undo}-staging")
    with ceph.pool("volumes.hdd") as pool, rbd.Image(pool, image_id=original, read_only=True) as old:
        assert [one["name"] for one in old.list_snaps()] == ["dropped"] and old.metadata_get("owner") == "me"
        assert old.read(0, MIB) == bytes(MIB) and old.size() == before["size"]
    assert lab.poolshift("purge", move, "--now", "--dry-run")["sources"][0]["removed"]
    assert lab.poolshift("undo", undo, status=1)["error"]["code"] == "cannot-undo"
    assert_proved(lab.poolshift("undo", move))
    assert ceph.describe(image) == expected


def test_a_snapshot_limit_must_leave_room_for_the_undos_own(lab, ceph, image):
    ceph.snapshot(image, "one")
    lab.run("rbd", "snap", "limit", "set", image, "--limit", "1")
    move = lab.poolshift("move", image, "--to", "volumes")["id"]
    assert "snapshot limit" in lab.poolshift("undo", move, status=1)["error"]["message"]
    lab.run("rbd", "snap", "limit", "set", fast(image), "--limit", "2")
    with armed(lab, "coordinator", "after-copy-head") as point:
        undo = lab.poolshift("undo", move, "--detach")["id"]
        point.reached()
        lab.poolshift("cancel", undo, "--detach")
    assert lab.wait(undo)["state"] == "cancelled"
    assert_proved(lab.poolshift("undo", move))


def test_a_batch_goes_back_with_its_clones_and_without_what_was_purged(lab, ceph, image, name):
    ceph.snapshot(image, "base", protect=True)
    clone, lone = f"{image}-clone", ceph.create(f"{image}-lone")
    lab.run("rbd", "clone", image + "@base", clone)
    batch = lab.poolshift("move", image, clone, lone, "--to", "volumes")
    ceph.fill(fast(clone), MIB, MIB)
    expected = ceph.describe(fast(clone))
    lab.poolshift("purge", *[one["move"] for one in batch["entries"] if one["source"] == lone], "--now", "--yes")
    undo = lab.poolshift("undo", batch["id"], status=1)
    assert {one["source"]: (one["state"], one.get("reason", {}).get("code")) for one in undo["entries"]} == {
        fast(image): ("complete", None), fast(clone): ("complete", None), fast(lone): ("refused", "cannot-undo")}
    assert undo["bytes_copied"] == MIB and (ceph.parent(clone), ceph.describe(clone)) == (image, expected)
    assert lab.poolshift("undo", batch["id"], status=1)["counts"]["skipped"] == 2
    assert lab.poolshift("retry", undo["id"], status=1)["counts"] == undo["counts"]
    assert all(one["removed"] for one in lab.poolshift("purge", undo["id"], "--now", "--yes")["sources"])


def test_an_undo_that_is_forgotten_after_its_commit_point_lets_the_guest_start(lab, ceph, image, defined):
    move = lab.poolshift("move", image, "--to", "volumes")["id"]
    with armed(lab, "coordinator", "after-end-cutover") as point:
        undo = lab.poolshift("undo", move, "--detach")["id"]
        point.reached()
        ceph.fill(fenced(fast(image), undo), 0, 4096)
    assert lab.wait(undo)["state"] == "needs-attention"
    lab.poolshift("forget", undo)
    defined.define()
    until(lambda: not lab.attempt("virsh", "-c", lab.env["LAB_HOST_A"], "start", "--paused", defined.name).returncode,
          "the guard to allow it")
    assert defined.images() == [image]
    defined.remove()
    ceph.erase(image.split("/")[1])


def test_every_source_that_leads_to_an_image_follows_it_when_that_is_purged(lab, ceph, image, name):
    expected = ceph.describe(image)
    first = lab.poolshift("move", image, "--to", "volumes")["id"]
    away = lab.poolshift("move", fast(image), "--to", "volumes", "--name", name + "-away")["id"]
    assert f"undo {away}" in lab.poolshift("undo", first, status=1)["error"]["remedy"]
    back = lab.poolshift("undo", away)["id"]
    last = lab.poolshift("move", fast(image), "--to", "volumes", "--name", name + "-last")
    for move in (last["id"], first, back):
        [source] = lab.poolshift("purge", move, "--now", "--yes")["sources"]
        assert source["removed"]
    assert ceph.describe(last["destination"]) == expected
