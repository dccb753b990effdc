"""A clone gets the copy of its moved parent, and is not copied itself."""
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import COORDINATORS, until
from harness.login import Login
from scene import assert_proved
from situations import qemu_io

# No guest's writer reaches this object, so a clone inherits it.
INHERITED = WRITTEN + 8 * MIB


class Family:
    """A golden image in the third pool, and its clone in the slow one."""

    def __init__(self, lab, ceph, pool, name, clone_format):
        self.lab, self.ceph, self.pool, self.name = lab, ceph, pool, name
        self.golden, self.moved = ceph.create(f"{pool}/{name}-golden", WRITTEN + 16 * MIB), f"volumes/{name}-golden"
        ceph.fill(self.golden, WRITTEN - 8 * MIB, 24 * MIB)
        self.inherited = ceph.read(self.golden, INHERITED, 4 * MIB)
        self.clone = self.cloned(self.golden, "clone", clone_format)
        self.identity = ceph.identity(self.clone)

    def cloned(self, parent, suffix, clone_format=2):
        self.ceph.snapshot(parent, suffix, protect=clone_format == 1)
        child = f"volumes.hdd/{self.name}-{suffix}"
        self.lab.run("rbd", "clone", f"--rbd-default-clone-format={clone_format}", f"{parent}@{suffix}", child)
        self.ceph.fill(child, WRITTEN, 4096)
        return child

    def drain(self, *options, status=0, to="volumes"):
        self.batch = self.lab.poolshift("drain", self.pool, "--to", to, "--dependents", "--max-pause", "60s", *options,
                                        status=status)
        return self.batch

    def job(self, image=None):
        return self.lab.poolshift("list", "--image", image or self.clone)["moves"][0]

    def waits(self):
        return until(lambda: self.job().get("waiting"), "the clone to wait", slowest=1)

    def purge(self, status=0):
        return self.lab.poolshift("purge", "--pool", self.pool, "--now", "--yes", status=status)["sources"]

    def children(self):
        return self.lab.run("rbd", "children", "--all", self.moved).split()

    def has_followed(self):
        job = self.lab.wait(self.job()["id"])
        assert_proved(job)
        assert (job["work"], job["bytes_copied"], self.ceph.identity(self.clone)) == ("follow", 0, self.identity)
        assert self.ceph.parent(self.clone) == self.moved and self.children() == [self.clone]

    def reads_through(self, guest, image=None):
        """With the old parent gone. QEMU fills the rest of this object from the parent that it has open."""
        assert all(one["removed"] for one in self.purge())
        qemu_io(guest, f"write -P 7 {INHERITED} 512")
        qemu_io(guest, "flush")
        assert self.ceph.read(image or self.clone, INHERITED, 4 * MIB) == b"\7" * 512 + self.inherited[512:]


@pytest.fixture(autouse=True)
def family(request, lab, ceph, pool, name):
    """It is set up before the guests, and so erased after them."""
    yield Family(lab, ceph, pool, name, getattr(request, "param", 2))
    for suffix in ("deeper", "other", "clone", "golden"):
        ceph.erase(f"{name}-{suffix}")


@pytest.mark.parametrize("family, clone_format", [(1, 1), (2, 2)], indirect=["family"])
def test_a_running_clone_follows_with_its_snapshots_and_its_own_clones(lab, ceph, guests, family, name, clone_format):
    deeper = family.cloned(family.clone, "deeper", clone_format)
    before = [ceph.describe(one, start=WRITTEN) for one in (family.clone, deeper)]
    guest = guests(disk_xml(lab, family.clone), arguments="rest=0").define().start()
    plan = family.drain("--dry-run")
    assert [(one["state"], one.get("work")) for one in plan["entries"]] == [
        ("planned", None), ("planned", "follow"), ("skipped", None)]
    family.drain()
    family.has_followed()
    family.reads_through(guest)
    guest.check_on(ceph, family.clone)
    assert ceph.describe(family.clone)["snapshots"] == before[0]["snapshots"]
    assert ceph.describe(deeper, start=WRITTEN) == before[1]
    # Ceph itself still finds the clone in its own format.
    guest.remove()
    ceph.erase(f"{name}-deeper")
    ceph.erase(f"{name}-clone")
    assert family.children() == []


def test_a_guest_gets_the_capabilities_that_were_added_since_its_start(lab, ceph, guests, logins, family):
    logins[0].allow(family.pool, "volumes.hdd")
    guest = guests(logins[0].disk(family.clone)).define().start()
    assert family.drain("--dry-run", status=1)["entries"][1]["reason"]["code"] == "no-access"
    logins[0].allow(family.pool, "volumes.hdd", "volumes")
    family.drain()
    family.has_followed()
    family.reads_through(guest)
    guest.check_on(ceph, family.clone)


def test_a_clone_keeps_its_parent_if_its_guest_may_not_read_the_copys_data_pool(lab, guests, logins, family):
    logins[0].allow(family.pool, "volumes.hdd")
    guest = guests(logins[0].disk(family.clone)).define().start_paused()
    entry = family.drain("--data-pool", "volumes", to="volumes.hdd", status=1)["entries"][1]
    assert (entry["state"], entry["reason"]["code"]) == ("refused", "no-access")
    qemu_io(guest, f"read {INHERITED} 4096")


def test_a_stopped_descendant_whose_guest_may_not_read_the_copy_keeps_its_ancestors(guests, logins, family):
    deeper = family.cloned(family.clone, "deeper")
    logins[0].allow(family.pool, "volumes.hdd")
    guest = guests(logins[0].disk(deeper)).define()
    entries = family.drain(status=1)["entries"]
    assert ("work" not in entries[1], entries[2]["reason"]["code"]) == (True, "no-access")
    guest.start_paused()


def test_a_clone_is_copied_if_its_guests_key_cannot_be_tried_or_a_method_is_named(lab, ceph, guests, family, name):
    assert "work" not in family.drain("--dry-run", "--method", "precopy")["entries"][1]
    with Login(lab, name, private=True) as private:
        guests(private.disk(family.clone)).define()
        assert "work" not in family.drain("--dry-run")["entries"][1]


def test_a_clone_whose_own_clone_runs_is_copied_and_that_one_follows(lab, ceph, guests, family):
    deeper = family.cloned(family.clone, "deeper")
    guest = guests(disk_xml(lab, deeper)).define().start_paused()
    family.drain()
    assert [family.job(one).get("work") for one in (family.clone, deeper)] == [None, "follow"]
    family.reads_through(guest, deeper)


def test_a_descendant_that_starts_after_the_plan_turns_the_job_into_a_copy(lab, ceph, guests, family):
    deeper = family.cloned(family.clone, "deeper")
    guest = guests(disk_xml(lab, deeper)).define()
    with armed(lab, "coordinator", "after-trash-source") as point:
        family.drain("--detach")
        point.reached()
        with armed(lab, "coordinator", "after-plan") as planned:
            point.release()
            planned.reached()
            guest.start_paused()
    job = lab.wait(family.job()["id"])
    assert_proved(job)
    assert "work" not in job and family.children() == [family.clone]
    assert any("has children" in one["detail"] for one in family.purge(status=1))
    family.drain()
    family.reads_through(guest, deeper)


def test_the_old_parent_stays_for_a_descendant_that_was_opened_as_the_parent_changed(lab, ceph, guests, family):
    deeper = family.cloned(family.clone, "deeper")
    guest = guests(disk_xml(lab, deeper)).define()
    with armed(lab, "coordinator", "before-change-parent") as point:
        family.drain("--detach")
        point.reached()
        guest.start_paused()
    assert "poolshift reconnect" in family.waits()["remedy"]
    lab.run("ceph", "osd", "pool", "rename", "volumes", "renamed")
    try:
        until(lambda: family.job().get("waiting", {}).get("code") == "pool-renamed", "the rename to be seen", slowest=1)
    finally:
        lab.run("ceph", "osd", "pool", "rename", "renamed", "volumes")
    assert "has children" in family.purge(status=1)[0]["detail"]
    lab.poolshift("reconnect", "--domain", guest.name)
    family.has_followed()
    family.reads_through(guest, deeper)


def test_the_old_parent_stays_until_a_stalled_guest_has_answered(lab, ceph, guests, family):
    guest = guests(disk_xml(lab, family.clone)).define().start_paused()
    with armed(lab, "coordinator", "after-change-parent") as point:
        family.drain("--detach")
        point.reached()
        with guest.stalled():
            point.release()
            assert "has not answered" in family.waits()["message"]
            assert "has children" in family.purge(status=1)[0]["detail"]
    family.has_followed()
    family.reads_through(guest)


def test_a_clone_that_someone_flattens_or_shrinks_meanwhile_stays_as_they_left_it(lab, ceph, family):
    other = family.cloned(family.golden, "other")
    with armed(lab, "coordinator", "after-trash-source") as point:
        family.drain("--detach")
        point.reached()
        lab.poolshift("pause", family.job(other)["id"])
        with armed(lab, "coordinator", "before-change-parent") as change:
            point.release()
            change.reached()
            lab.run("rbd", "flatten", family.clone)
            assert lab.wait(family.job(family.golden)["id"])["state"] == "complete"
    assert lab.wait(family.job()["id"])["state"] == "failed" and ceph.parent(family.clone) is None
    with ceph.open(other) as image:
        size = image.size()
        image.resize(INHERITED)
        image.resize(size)
    lab.poolshift("resume", family.job(other)["id"])
    assert_proved(lab.wait(family.job(other)["id"]))
    assert family.children() == [other] and family.purge()[0]["removed"]
    assert ceph.read(other, INHERITED, 4096) == bytes(4096)
    assert ceph.read(family.clone, INHERITED, 4 * MIB) == family.inherited


@pytest.mark.parametrize("point, action", [
    ("after-change-parent", "kill"), ("after-release-parent", "error"),
    *[pytest.param(one, "kill", marks=pytest.mark.soak)
      for one in ("before-change-parent", "before-release-parent", "after-release-parent")]])
def test_a_leader_dies(lab, ceph, guests, family, point, action):
    guest = guests(disk_xml(lab, family.clone)).define().start_paused()
    with armed(lab, lab.leader(), point, action) as failpoint:
        family.drain("--detach")
        member = failpoint.reached()
    if action == "kill":
        lab.control("kill", member)
        lab.control("start", member)
    family.has_followed()
    family.reads_through(guest)


@pytest.mark.soak
def test_a_job_from_a_backup_that_predates_its_plan_releases_the_old_parent(lab, family, tmp_path):
    with armed(lab, "coordinator", "after-change-parent") as late:
        with armed(lab, "coordinator", "after-trash-source") as early:
            family.drain("--detach")
            early.reached()
            lab.poolshift("state", "backup", tmp_path / "backup")
        late.reached()
        with lab.killed(*COORDINATORS):
            late.release()
            lab.lose_journal()
            lab.poolshift("state", "restore", tmp_path / "backup")
    job = lab.wait(family.job()["id"])
    assert (job["state"], [check["name"] for check in job["checks"]]) == ("complete", ["parent", "parent-readers"])
    assert family.children() == [family.clone] and family.purge()[0]["removed"]


def test_the_undo_of_the_batch_takes_the_clone_back_to_its_old_parent(lab, ceph, family):
    expected = ceph.describe(family.clone)
    batch = family.drain()
    assert lab.poolshift("undo", family.job()["id"], status=1)["error"]["code"] == "cannot-undo"
    undo = lab.poolshift("undo", batch["id"])
    assert lab.poolshift("purge", undo["id"], "--now", "--yes")["sources"][0]["removed"]
    assert (ceph.parent(family.clone), ceph.describe(family.clone)) == (family.golden, expected)


def test_a_guest_has_one_disk_that_moves_and_one_that_follows(lab, ceph, guests, family, name):
    near = f"{family.pool}/{name}-other"
    lab.run("rbd", "clone", "--rbd-default-clone-format=2", f"{family.golden}@clone", near)
    guest = guests(disk_xml(lab, near) + disk_xml(lab, family.clone, "vdb"), arguments="disks=2").define().start()
    plan = family.drain("--dry-run")
    assert plan["space_free"] > plan["space_needed"]
    family.drain("--timeout", "90s")
    assert ceph.parent(family.clone) == family.moved
    images = [f"volumes/{name}-other", family.clone]
    assert guest.alive().images() == images and [guest.lost_writes(ceph, image) for image in images] == [0, 0]
