"""Moves to another Ceph cluster, which also has the OSDs for an erasure-coded pool."""
import pytest

from harness.ceph import MIB
from harness.guest import WRITTEN, disk_xml
from scene import assert_proved, fast
from situations import write_behind_the_fence

pytestmark = pytest.mark.soak


def test_a_type_in_another_cluster_with_the_same_pool_and_name(lab, ceph, second, guests, name):
    image = ceph.create(f"volumes/{name}")
    ceph.fill(image, WRITTEN, 8 * MIB)
    ceph.snapshot(image, "one", protect=True)
    lab.run("rbd", "clone", f"{image}@one", image + "-clone")
    refusal = lab.poolshift("retype", image + "-clone", "--type", "second", status=1)["error"]
    assert refusal["code"] == "parent-unavailable"
    before = ceph.describe(image, start=WRITTEN)
    guest = guests(disk_xml(lab, image)).define().start()

    job = lab.poolshift("retype", image, "--type", "second", "--max-pause", "10s")
    assert_proved(job)
    assert job["destination"] == f"second::{image}" and not ceph.exists(image)
    assert second.describe(image, start=WRITTEN) == before
    assert lab.env["LAB_MON"].split(":")[1] not in guest.xml(persistent=True)
    # The guard tells the two clusters apart by their monitors.
    guest.reboot_hard().check_on(second, image)
    assert lab.poolshift("verify", f"second::{image}")["status"] == "ok"


def test_an_erasure_coded_data_pool(lab, ceph, second, image, defined):
    refusal = lab.poolshift("move", image, "--to", "second::volumes.ec", status=1)["error"]
    assert refusal["code"] == "erasure-coded"
    ceph.snapshot(image, "one")
    before = ceph.describe(image, start=WRITTEN)
    defined.start()

    assert_proved(lab.poolshift("move", image, "--to", "second::volumes",
                                "--data-pool", "volumes.ec", "--max-pause", "10s"))
    defined.check_on(second, fast(image))
    assert second.describe(fast(image), start=WRITTEN) == before
    with second.open(fast(image), read_only=True) as moved:
        assert moved.data_pool_id() == second.cluster.pool_lookup("volumes.ec")
    plan = lab.poolshift("move", f"second::{fast(image)}", "--to", "second::volumes.hdd", "--dry-run")
    assert any("data pool volumes.ec does not carry over" in note for note in plan["notes"])

    # Out of it, and into it again, with the same pool and name.
    drain = lab.poolshift("drain", "second::volumes.ec", "--to", "second::volumes", "--dependents",
                          "--max-pause", "10s")
    assert drain["counts"]["complete"] == 1 and second.data_pool(fast(image)) == "volumes"
    lab.poolshift("purge", "--pool", "second::volumes.ec", "--now", "--yes")
    report = lab.poolshift("safe-to-delete", "second::volumes.ec", status=None)
    assert {one["code"] for one in report["reasons"]} <= {"unknown"}, report
    assert_proved(lab.poolshift("move", f"second::{fast(image)}", "--to", "second::volumes",
                                "--data-pool", "volumes.ec", "--max-pause", "10s"))
    assert second.data_pool(fast(image)) == "volumes.ec" and second.describe(fast(image), start=WRITTEN) == before
    defined.reboot_hard().check_on(second, fast(image))


@pytest.mark.parametrize("kept", ["source", "destination"])
def test_an_operator_keeps_the_image_in_either_cluster(lab, ceph, second, image, defined, kept):
    copied = ceph.digest(image)
    move, written = write_behind_the_fence(lab, ceph, image, "second::volumes")
    lab.poolshift("recover", move, "--keep", kept)
    home, name, digest = (ceph, image, written) if kept == "source" else (second, fast(image), copied)
    assert home.digest(name) == digest and ceph.leftovers(move) == second.leftovers(move) == []
    assert ceph.exists(image) != second.exists(fast(image))
    defined.start_when_admitted().check_on(home, name)


def test_zeros_are_freed_only_where_that_frees_space(lab, second, name):
    for data_pool, written in (("volumes", 3 * MIB), ("volumes.ec", 4 * MIB)):
        image = second.create(f"volumes.hdd/{name}-{data_pool}")
        second.fill(image, 0, 4 * MIB)
        with second.open(image) as opened:
            opened.discard(MIB, MIB)
        job = lab.poolshift("move", f"second::{image}", "--to", "second::volumes", "--data-pool", data_pool)
        assert_proved(job)
        assert job["bytes_copied"] == written
