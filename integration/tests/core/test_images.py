"""Images and destinations of every kind, with no guest unless the case needs one."""
import base64

import libvirt
import pytest

from harness.ceph import MIB
from harness.guest import WRITTEN, auth_xml, disk_xml

from scene import assert_proved, fast


def move_intact(lab, ceph, image, *options, to="volumes"):
    before = ceph.describe(image)
    job = lab.poolshift("move", image, "--to", to, *options)
    assert_proved(job)
    assert ceph.describe(job["destination"]) == before
    assert not ceph.exists(image)
    return job


@pytest.mark.parametrize("size", [0, 64 * MIB, 5 * MIB + 512])
def test_an_empty_image(lab, ceph, name, size):
    assert move_intact(lab, ceph, ceph.create(f"volumes.hdd/{name}", size))["bytes_copied"] == 0


def test_dozens_of_snapshots_with_resizes_between_keep_their_shared_space(lab, ceph, name):
    image = ceph.create(f"volumes.hdd/{name}", 8 * MIB)
    ceph.fill(image, 0, 8 * MIB)
    for number in range(30):
        with ceph.open(image) as opened:
            opened.resize((7 + number % 4) * MIB + 4096 * number)
        ceph.fill(image, number * 200 * 1024, 64 * 1024)
        ceph.snapshot(image, f"snap {29 - number}", protect=number % 7 == 0)
    assert move_intact(lab, ceph, image, "--verify", "full")["bytes_copied"] < 16 * MIB


def test_a_history_with_a_rollback_which_fast_diff_gets_wrong(lab, ceph, image):
    ceph.snapshot(image, "first")
    ceph.snapshot(image, "unchanged")
    ceph.fill(image, WRITTEN, MIB)
    ceph.snapshot(image, "changed")
    lab.run("rbd", "snap", "rollback", f"{image}@unchanged")
    ceph.snapshot(image, "rolled back")
    move_intact(lab, ceph, image)


@pytest.mark.parametrize("layout", [dict(order=16), dict(order=25), dict(order=20, stripe_unit=65536, stripe_count=5)])
def test_other_object_sizes_and_striping(lab, ceph, name, layout):
    image = ceph.create(f"volumes.hdd/{name}", 37 * MIB, **layout)
    ceph.fill(image, MIB, 3 * MIB)
    ceph.snapshot(image, "one")
    ceph.fill(image, 36 * MIB - 100, MIB)
    ceph.fill(image, 2 * MIB + 7, 70_000)
    move_intact(lab, ceph, image)


@pytest.fixture
def clone(lab, ceph, image):
    ceph.snapshot(image, "base", protect=True)
    lab.run("rbd", "clone", f"{image}@base", image + "-clone")
    ceph.fill(image + "-clone", 0, MIB)
    return image + "-clone"


def parent(ceph, spec):
    with ceph.open(spec, read_only=True) as image:
        return "/".join(image.parent_info()[:2]) if image.overlap() else None


def test_a_clone_stays_a_clone_and_copies_only_its_own_data(lab, ceph, image, clone):
    assert move_intact(lab, ceph, clone)["bytes_copied"] == MIB
    assert parent(ceph, fast(clone)) == image


def test_a_clone_is_flattened_on_request(lab, ceph, clone):
    move_intact(lab, ceph, clone, "--flatten")
    assert parent(ceph, fast(clone)) is None


def purge(lab):
    return {source["image"]: source for source in lab.poolshift("purge")["sources"]}


def test_a_retired_source_is_purged_only_when_expired_unwatched_and_childless(lab, ceph, image, clone, name):
    deferred, foreign = (ceph.create(f"volumes.hdd/{kind}-{name}") for kind in ("deferred", "foreign"))
    lab.poolshift("move", deferred, "--to", "volumes")
    lab.run("rbd", "trash", "mv", foreign)
    with lab.reloaded('deferment = "0s"\n'):
        assert any(clone in note for note in move_intact(lab, ceph, image)["notes"])
        assert clone in purge(lab)[image]["detail"]
        # The clone follows its parent, so that the old pool can empty.
        move_intact(lab, ceph, clone)
    assert parent(ceph, fast(clone)) == fast(image)

    [retired] = ceph.trash("volumes.hdd", f"{name}-clone")
    with ceph.pool("volumes.hdd") as pool, pool.watch(f"rbd_header.{retired['id']}", lambda *_: None):
        assert "is open" in purge(lab)[clone]["detail"]
    assert len([one for one in lab.poolshift("purge", "--dry-run")["sources"] if one["removed"]]) == 2
    result = purge(lab)
    assert result[clone]["removed"] and result[image]["removed"] and "deferment" in result[deferred]["detail"]
    assert ceph.trash("volumes.hdd", name) == []
    assert ceph.trash("volumes.hdd", f"deferred-{name}") and ceph.trash("volumes.hdd", f"foreign-{name}")


def test_namespaces_where_no_guest_has_the_image(lab, ceph, image, name, defined):
    for pool in ("volumes", "volumes.hdd"):
        lab.run("rbd", "namespace", "create", f"{pool}/{name}")
    assert lab.poolshift("move", image, "--to", f"volumes/{name}", status=1)["error"]["code"] == "namespace"
    defined.remove()
    move_intact(lab, ceph, image, to=f"volumes/{name}")
    move_intact(lab, ceph, f"volumes/{name}/{name}", to=f"volumes.hdd/{name}")


def test_a_new_name_in_the_same_pool(lab, ceph, image, name):
    assert move_intact(lab, ceph, image, "--name", name + "-new", to="volumes.hdd")["destination"] == image + "-new"


@pytest.mark.soak
def test_a_type_whose_pool_needs_another_user_and_secret(lab, ceph, guests, image, name):
    def user(pool):
        [entry] = ceph.command("auth get-or-create", entity=f"client.{name}-{pool}",
                               caps=["mon", "profile rbd", "osd", f"profile rbd pool={pool}"])
        secret = libvirt.open(lab.env["LAB_HOST_A"]).secretDefineXML("<secret/>")
        secret.setValue(base64.b64decode(entry["key"]))
        return f"{name}-{pool}", secret.UUIDString()

    (old_user, old_secret), (new_user, new_secret) = user("volumes.hdd"), user("volumes")
    guest = guests(disk_xml(lab, image, beside=auth_xml(old_user, f"uuid='{old_secret}'"))).define().start()
    refusal = lab.poolshift("retype", image, "--type", "fast", status=1)["error"]
    assert refusal["code"] == "no-access" and old_user in refusal["message"]
    assert "fast, slow" in lab.poolshift("retype", image, "--type", "gold", status=1)["error"]["remedy"]

    gold = f'[types.gold]\npool = "volumes"\nuser = "{new_user}"\nsecret_uuid = "{new_secret}"\n'
    with lab.reloaded(gold):
        assert_proved(lab.poolshift("retype", image, "--type", "gold"))
    assert new_secret in guest.xml() and old_secret not in guest.xml(persistent=True)
    guest.reboot_hard().check_on(ceph, fast(image))
