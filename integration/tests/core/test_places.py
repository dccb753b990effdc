"""The copy is where, and as thin or thick as, it was asked for, whatever the pools' settings say."""
import pytest

from harness.ceph import MIB
from harness.guest import WRITTEN, disk_xml
from scene import assert_proved, fast


def move(lab, image, *options):
    job = lab.poolshift("move", image, "--to", "volumes", *options)
    assert_proved(job)
    return job


def test_a_default_data_pool_does_not_keep_the_data_in_the_source_pool(lab, ceph, image, defined, refused):
    before = ceph.describe(image)
    defined.start_paused()
    with ceph.overridden("volumes", rbd_default_data_pool="volumes.hdd"):
        assert "rbd_default_data_pool" in refused("default-data-pool")
        job = move(lab, image, "--data-pool", "volumes")
    assert ceph.data_pool(fast(image)) == "volumes" and ceph.describe(fast(image)) == before
    assert [check["detail"] for check in job["checks"] if check["name"] == "names"][0].endswith("data in volumes")


def test_another_default_data_pool_is_used_and_named(lab, ceph, name):
    image = ceph.create(f"volumes/{name}")
    with ceph.overridden("volumes", rbd_default_data_pool="volumes.hdd"):
        job = move(lab, image, "--name", name + "-new")
    assert ceph.data_pool(image + "-new") == "volumes.hdd" and "The data goes to volumes.hdd" in job["notes"][0]


def test_settings_that_override_the_clients_change_nothing(lab, ceph, image, defined):
    ceph.snapshot(image, "one")
    before = ceph.describe(image)
    defined.start_paused()
    settings = dict(rbd_move_to_trash_on_remove="true", rbd_default_order="20", rbd_default_features="1",
                    rbd_cache="true", rbd_cache_policy="writeback", rbd_cache_writethrough_until_flush="false")
    with ceph.overridden("volumes", **settings), ceph.overridden("volumes.hdd", **settings):
        job = move(lab, image)
    assert ceph.describe(fast(image)) == before
    assert ceph.trash("volumes.hdd", "poolshift-" + job["id"]) == [] == ceph.leftovers(job["id"])


def test_a_persistent_write_cache_is_refused(lab, ceph, image, defined, refused):
    for key, value in (("conf_rbd_persistent_cache_mode", "ssd"), (".rbd_persistent_cache_state", "{}")):
        lab.run("rbd", "image-meta", "set", image, key, value)
        refused("persistent-cache")
        lab.run("rbd", "image-meta", "remove", image, key)
    defined.start_paused()
    for pool in ("volumes", "volumes.hdd"):
        with ceph.overridden(pool, rbd_persistent_cache_mode="ssd"):
            assert f"the pool {pool} " in refused("persistent-cache")


@pytest.mark.parametrize("features", [1, pytest.param(5, marks=pytest.mark.soak)], ids=["no lock", "no object map"])
def test_a_mirror_without_fast_diff_stays_thin(lab, ceph, guests, name, features):
    image = ceph.create(f"volumes.hdd/{name}", 512 * MIB, features=features)
    ceph.fill(image, WRITTEN, 12 * MIB)
    ceph.snapshot(image, "one")
    with ceph.open(image) as opened:
        opened.discard(WRITTEN + 8 * MIB, 4 * MIB)
    before = ceph.describe(image, start=WRITTEN)
    guest = guests(disk_xml(lab, image).replace("discard='unmap'", "")).define().start()
    assert lab.poolshift("move", image, "--to", "volumes", "--method", "mirror",
                         "--dry-run")["space_needed"] >= 512 * MIB
    move(lab, image, "--method", "mirror")
    guest.check_on(ceph, fast(image))
    assert ceph.describe(fast(image), start=WRITTEN) == before
    assert ceph.allocated(fast(image)) <= WRITTEN + 8 * MIB


@pytest.mark.parametrize("how", ["no guest", "snapshot", "precopy", "mirror"])
def test_a_thick_image_stays_thick(lab, ceph, guests, name, how):
    image = f"volumes.hdd/{name}"
    lab.run("rbd", "create", "--size", "30M", "--thick-provision", "--no-progress", image)
    for offset in (MIB, 7 * MIB):
        ceph.fill(image, offset, MIB)
    if how == "snapshot":
        ceph.snapshot(image, "one")
    if how in ("precopy", "mirror"):
        guests(disk_xml(lab, image)).define().start_paused()
    before = ceph.describe(image)
    move(lab, image, "--method", "mirror" if how == "mirror" else "auto")
    assert ceph.describe(fast(image)) == before and ceph.allocated(fast(image)) == 30 * MIB


def test_the_journals_pool_is_not_used_without_a_warning(lab, ceph, image, name):
    assert "journal" in lab.poolshift("move", image, "--to", "poolshift", "--dry-run")["notes"][-1]
    inside = ceph.create(f"poolshift/{name}")
    plan = lab.poolshift("drain", "poolshift", "--to", "volumes", "--dry-run")
    assert "`poolshift state move` before you delete" in plan["warnings"][0]
    lab.run("rbd", "rm", "--no-progress", inside)
