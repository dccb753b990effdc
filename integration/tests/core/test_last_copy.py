"""What an image relies on is followed, and nothing removes what may be the last good copy."""
import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import disk_xml
from scene import fast


def test_a_deleted_parent_pool_or_data_pool_is_critical(lab, ceph, guests, name):
    lab.run("ceph", "osd", "pool", "create", name, "1")
    lab.run("rbd", "pool", "init", name)
    base = ceph.create(f"{name}/base", 8 * MIB)
    clone, grandchild = f"volumes/{name}-clone", f"volumes.hdd/{name}-grandchild"
    for parent, child in ((base, clone), (clone, grandchild)):
        ceph.snapshot(parent, "s", protect=True)
        lab.run("rbd", "clone", parent + "@s", child)
    split = ceph.create(f"volumes/{name}-split", 8 * MIB, data_pool=name)
    guest = guests(disk_xml(lab, grandchild)).define()
    # The coordinators' Ceph user may not read that pool.
    assert lab.findings(clone)["parent-unknown"]["severity"] == "unknown"
    lab.run("ceph", "osd", "pool", "rm", name, name, "--yes-i-really-really-mean-it")
    try:
        for words, code in (([clone], "missing-parent"), (["--domain", guest.name], "missing-parent"),
                            ([split], "missing-data-pool")):
            assert [one["code"] for one in lab.poolshift("verify", *words, status=2)["findings"]] == [code]
        assert lab.poolshift("move", clone, "--to", "volumes.hdd", status=1)["error"]["code"] == "unreadable-image"
    finally:
        for image in (grandchild, clone, split):
            ceph.unlist(image)


def purged(lab, name):
    return {one["move"]: one for one in lab.poolshift("purge")["sources"] if name in one["image"]}


def test_purge_keeps_a_source_whose_successor_is_gone(lab, ceph, image, name):
    with lab.reloaded('deferment = "0s"\n'):
        first = lab.poolshift("move", image, "--to", "volumes")["id"]
        second = lab.poolshift("move", fast(image), "--to", "volumes.hdd", "--name", name + "-last")["id"]
    again = lab.poolshift("move", image, "--to", "volumes", status=1)["error"]["message"]
    assert f"moved to {fast(image)} at 20" in again and first in again and image + "-last" in again

    def trashed():
        return [one["id"] for one in ceph.trash("volumes.hdd", name + "-last")][0]
    lab.run("rbd", "trash", "mv", image + "-last")
    assert ["last copy" in one["detail"] for one in purged(lab, name).values()] == [True, True]
    lab.run("rbd", "trash", "restore", "volumes.hdd/" + trashed())

    # The first source outlives the second, and must still lead to the volume.
    [oldest] = ceph.trash("volumes.hdd", name)
    with ceph.pool("volumes.hdd") as pool, pool.watch(f"rbd_header.{oldest['id']}", lambda *_: None):
        assert {move: one["removed"] for move, one in purged(lab, name).items()} == {first: False, second: True}
    assert purged(lab, name)[first]["removed"]


@pytest.mark.parametrize("written", [False, True])
def test_repair_keeps_an_overlay_that_holds_writes(lab, ceph, written):
    overlay = f"volumes/poolshift-{0xabc + written:014x}-overlay-1"
    url = f"rbd:{overlay}:conf={lab.env['CEPH_CONF']}"
    lab.run("qemu-img", "create", "-f", "qcow2", url, "64M")
    if written:
        lab.run("qemu-io", "-f", "qcow2", "-c", "write 0 4k", url)
    [repair] = lab.poolshift("repair", overlay, "--yes", status=int(written))["repairs"]
    assert repair["finding"]["code"] == ("overlay-with-writes" if written else "leftover")
    assert ceph.exists(overlay) == written
    ceph.erase(overlay.split("/")[1])


@pytest.mark.soak
def test_recover_merges_the_overlay_of_a_move_that_was_forgotten(lab, ceph, scene):
    with lab.reloaded('patience = "3s"\n'), armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        scene.guest.alive(20)
        with scene.guest.host_down():
            point.release()
            assert lab.wait(scene.move)["state"] == "needs-attention"
            lab.poolshift("forget", scene.move)
            assert scene.move in lab.findings()["overlay-with-writes"]["remedy"]
            lab.poolshift("recover", scene.move)
            assert "overlay-with-writes" not in lab.findings()
    scene.guest.start().check_on(ceph, scene.image)
    scene.reusable = False


def test_a_destination_that_is_trashed_after_the_proof_keeps_the_source(lab, ceph, image, name, defined):
    defined.start_paused()
    with armed(lab, "coordinator", "after-remove-overlay") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        defined.domain().destroy()
        lab.run("rbd", "trash", "mv", fast(image))
    assert lab.wait(move)["error"]["code"] == "destination-gone" and not ceph.trash("volumes.hdd", name)
    lab.run("rbd", "trash", "restore", "volumes/" + ceph.trash("volumes", name)[0]["id"])
    assert lab.poolshift("retry", move)["state"] == "complete"


def test_a_namesake_at_the_destination_is_not_taken_for_the_copy(lab, ceph, image, name):
    ceph.create(f"volumes/{name}-other")
    batch = lab.poolshift("move", image, image + "-other", "--to", "volumes", status=1)
    assert [entry["state"] for entry in batch["entries"]] == ["complete", "refused"]


def test_the_cancel_that_a_remedy_prints_succeeds(lab, image):
    with armed(lab, "coordinator", "after-copy-head") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        lab.run("rbd", "rm", image)
    assert f"`poolshift cancel {move}`" in lab.wait(move)["error"]["remedy"]
    assert lab.poolshift("cancel", move)["state"] == "failed"
