"""A whole cluster is left. tests/leaving has the same under OpenStack."""
import re
from contextlib import contextmanager

import pytest

from harness.ceph import MIB
from harness.guest import WRITTEN, auth_xml, disk_xml
from harness.lab import until
from scene import assert_proved, monitors_in

pytestmark = pytest.mark.soak


def in_second(lab, *words):
    return lab.run(words[0], "-c", lab.env["LAB_SECOND_CEPH_CONF"], *words[1:])


def disk_in_second(lab, image):
    host, port = lab.env["LAB_SECOND_MON"].split(":")
    return disk_xml(lab, image, inside=f"<host name='{host}' port='{port}'/>",
                    beside=auth_xml("cinder", f"uuid='{lab.env['LAB_SECOND_SECRET_UUID']}'"))


def reasons(lab, status):
    return {(one["code"], one["subject"]): one
            for one in lab.poolshift("safe-to-delete", "second::", status=status)["reasons"]}


@contextmanager
def guests_log_in(lab):
    with lab.cluster_settings("ceph", f'guest_user = "cinder"\nguest_secret_uuid = "{lab.env["LAB_SECRET_UUID"]}"'):
        yield


@pytest.fixture
def journal_in_second(lab, second):
    lab.poolshift("state", "move", "--to", "second::poolshift")
    yield
    lab.poolshift("state", "move", "--to", "poolshift", status=None)


def test_an_undo_puts_back_the_monitors_and_the_user(lab, ceph, second, guests, logins, image):
    guest = guests(logins[0].disk(image)).define().start()
    before = guest.xml(persistent=True)
    job = lab.poolshift("retype", image, "--type", "second", "--max-pause", "60s")
    assert logins[0].uuid not in guest.xml()
    with guests_log_in(lab):
        assert_proved(lab.poolshift("undo", job["destination"], "--max-pause", "60s"))
    assert guest.xml(persistent=True) == before and logins[0].uuid in guest.xml()
    guest.check_on(ceph, image)
    lab.poolshift("purge", "--pool", "second::volumes", "--now", "--yes")


def test_a_copy_by_glance_becomes_a_parent_only_if_it_is_equal(lab, ceph, second):
    name = "0e5cbf0e-7a52-4c0b-9d57-0d6c1c1f2a10"
    original, clone = second.create(f"volumes/{name}", 16 * MIB), "volumes.hdd/of-glance"
    second.fill(original, 0, 12 * MIB)
    second.snapshot(original, "snap", protect=True)
    in_second(lab, "rbd", "clone", original + "@snap", clone)
    drain = "drain", "second::", "--to", "ceph::"
    assert [one["reason"]["code"] for one in lab.poolshift(*drain, "--dry-run", status=1)["entries"]] == [
        "no-glance-copy", "parent"]

    def copy(data):
        ceph.erase(name)
        with ceph.open(ceph.create(original, 16 * MIB, order=23)) as image:
            image.write(data, 0)
        ceph.snapshot(original, "snap", protect=True)
    data = second.read(original, 0, 16 * MIB)
    copy(data[:-1] + b"\1")
    batch = lab.poolshift(*drain, status=1)
    assert [one["reason"]["code"] for one in batch["entries"]] == ["data-mismatch", "parent"] and not ceph.exists(clone)
    copy(data)
    assert lab.poolshift("retry", batch["id"])["bytes_copied"] == 0
    assert ceph.parent(clone) == original and ceph.read(clone, 0, 16 * MIB) == data
    assert [one["state"] for one in lab.poolshift(*drain)["entries"]] == ["skipped"]
    lab.poolshift("purge", batch["id"], "--now", "--yes")
    assert "stores-delete" in reasons(lab, 1)["image", f"second::{original}"]["remedy"]
    second.erase(name)


@pytest.mark.usefixtures("journal_in_second")
def test_every_pool_and_namespace_goes_and_then_nothing_needs_the_cluster(lab, ceph, second, guests, name):
    golden = second.create(f"volumes/{name}-golden", WRITTEN + 8 * MIB)
    split = second.create(f"volumes/{name}-split", 8 * MIB, data_pool="volumes.ec")
    in_second(lab, "rbd", "namespace", "create", f"volumes.hdd/{name}")
    spaced, clone = second.create(f"volumes.hdd/{name}/spaced", 8 * MIB), f"volumes.hdd/{name}-clone"
    for image, offset in ((golden, WRITTEN), (split, 0), (spaced, 0)):
        second.fill(image, offset, 8 * MIB)
    second.snapshot(golden, "base", protect=True)
    in_second(lab, "rbd", "clone", golden + "@base", clone)
    guest = guests(disk_in_second(lab, clone)).define().start()
    forgotten = guests(disk_in_second(lab, "gone/away")).define()
    expected = {image: second.describe(image, start=WRITTEN * (image == clone))
                for image in (golden, split, spaced, clone)}
    in_second(lab, "ceph", "osd", "pool", "create", "objects", "2")
    in_second(lab, "ceph", "osd", "pool", "application", "enable", "objects", "rgw")
    assert set(reasons(lab, 1)) - {("unknown", "volumes")} == {
        *(("image", f"second::{image}") for image in expected), ("journal", "poolshift"), ("volume-type", "second"),
        ("definition", guest.name), ("definition", forgotten.name), ("application", "rgw"),
        ("application", "poolshift")}

    drain = "drain", "second::", "--to", "ceph::", "--max-pause", "60s"
    refused = {one["source"]: one["reason"] for one in lab.poolshift(*drain, "--dry-run", status=1)["entries"]
               if "reason" in one}
    assert refused[f"second::{split}"]["code"] == "no-such-pool"
    assert "guest_secret_uuid under [clusters.ceph]" in refused[f"second::{clone}"]["remedy"]
    for wrong in (("--map", "volumes"), ("--map", "a=b", "--map", "a=c"), ("--data-pool", "volumes")):
        assert lab.poolshift(*drain, *wrong, status=2)["error"]["code"] == "bad-request"
    assert lab.poolshift(*drain, "--map", "typo=volumes", status=1)["error"]["code"] == "no-such-pool"
    with guests_log_in(lab):
        batch = lab.poolshift(*drain, "--map", "volumes.ec=volumes.hdd")
    assert {image: ceph.describe(image, start=WRITTEN * (image == clone)) for image in expected} == expected
    assert (ceph.parent(clone), ceph.data_pool(split)) == (golden, "volumes.hdd")
    assert monitors_in(guest.xml()) == [lab.env["LAB_MON"]]

    lab.poolshift("state", "move", "--to", "poolshift")
    lab.poolshift("purge", batch["id"], "--now", "--yes")
    forgotten.remove()
    in_second(lab, "ceph", "osd", "pool", "rm", "objects", "objects", "--yes-i-really-really-mean-it")
    until(lambda: set(reasons(lab, 1)) == {("volume-type", "second")}, "the snapshots to be trimmed", slowest=1)
    guest.reboot_hard().check_on(ceph, clone)
    assert re.search(rf"second::{clone} went to {clone}", lab.run("poolshift", "list", "--image", f"second::{clone}"))
