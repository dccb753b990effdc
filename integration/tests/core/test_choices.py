"""Images that diverged: one `recover --keep` ends the move, and leaves a guest that starts."""
import time

import libvirt
import pytest

from harness.failpoints import armed
from harness.lab import COORDINATORS
from scene import assert_proved, fast
from situations import held, write_behind_the_fence

soak = pytest.mark.soak


def keep(lab, ceph, move, image, trashed):
    """Follows the error's remedy. `trashed` are the ends of the other images' names."""
    assert f"`poolshift recover {move} --keep " in lab.wait(move)["error"]["remedy"]
    job = lab.poolshift("recover", move, "--keep", image)
    assert job["state"] == "failed" and f"kept the {image}" in job["error"]["message"]
    assert job["error"]["code"] == ("forgotten" if image == "destination" else "images-diverged")
    assert ceph.leftovers(move) == []
    assert {f"{end}-rejected" for end in trashed} == {
        one["name"].partition(move + "-")[2] for pool in ("volumes", "volumes.hdd") for one in ceph.trash(pool)
        if move in one["name"]}


def refusal(lab, move, image):
    return lab.poolshift("recover", move, "--keep", image, status=None)["error"]["message"]


def test_the_source_is_kept_after_a_write_that_the_copy_lacks(lab, ceph, image, defined):
    move, written = write_behind_the_fence(lab, ceph, image, "volumes")
    defined.define(xml=defined.xml(persistent=True).replace(image, fast(image)))
    defined.start_paused()
    assert lab.poolshift("recover", move, "--keep", "source", status=1)["error"]["code"] == "guest-alive"
    defined.domain().managedSave()
    assert "may be of other data" in refusal(lab, move, "source")
    defined.domain().managedSaveRemove()
    assert "no overlay" in refusal(lab, move, "overlay")
    assert lab.wait(move)["state"] == "needs-attention"

    keep(lab, ceph, move, "source", {"staging"})
    assert defined.images(persistent=True) == [image] and not ceph.exists(fast(image))
    assert "not diverged" in refusal(lab, move, "destination")
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))
    assert ceph.digest(fast(image)) == written


def test_the_destination_is_kept_and_the_source_cannot_be_chosen_afterwards(lab, ceph, image, defined):
    copied = ceph.digest(image)
    move, _ = write_behind_the_fence(lab, ceph, image, "volumes")
    with lab.killed("agent-a"):
        assert "agent-a cannot be asked" in refusal(lab, move, "destination")
    lab.await_fleet()
    keep(lab, ceph, move, "destination", {"source"})
    assert "trashed" in refusal(lab, move, "source")
    assert defined.images(persistent=True) == [fast(image)] and ceph.digest(fast(image)) == copied
    assert lab.findings(fast(image)) == {}


@soak
def test_in_place_the_source_gets_the_one_name_back(lab, ceph, image):
    move, written = write_behind_the_fence(lab, ceph, image, "volumes.hdd", "--data-pool", "volumes")
    keep(lab, ceph, move, "source", {"staging"})
    assert (ceph.digest(image), ceph.data_pool(image)) == (written, "volumes.hdd")


def test_a_move_that_has_not_diverged_offers_no_choice(lab, ceph, image):
    with armed(lab, "coordinator", "after-copy-head") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        assert "not diverged" in refusal(lab, move, "destination")
    assert_proved(lab.wait(move))
    assert "not diverged" in refusal(lab, move, "source")


@soak
def test_a_job_that_someone_pivots_by_hand_unseen_is_left_to_an_operator(lab, ceph, scene):
    guest = scene.guest
    with held(lab, scene, "agent", "after-check-copy") as reached, lab.killed("agent-a"):
        reached.release()
        guest.domain().blockJobAbort("vda", libvirt.VIR_DOMAIN_BLOCK_JOB_ABORT_PIVOT)
        time.sleep(6)
        guest.alive().domain().destroy()
    assert lab.wait(scene.move)["error"]["code"] == "images-diverged"
    keep(lab, ceph, scene.move, "destination", {"source", "overlay-1-spent"})
    scene.reusable = False
    guest.start_when_admitted().check_on(ceph, scene.destination)


@soak
def test_the_overlay_of_a_forgotten_move_is_merged_and_a_definition_that_names_it_is_mended(lab, ceph, scene):
    with lab.reloaded('patience = "3s"\n'), armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        on_overlay = scene.guest.alive(20).xml()
        assert "-overlay-" in on_overlay
        scene.guest.define("b", on_overlay)
        with scene.guest.host_down():
            point.release()
            assert lab.wait(scene.move)["state"] == "needs-attention"
            lab.poolshift("forget", scene.move)
            assert "unfinished copy" in refusal(lab, scene.move, "destination")
            lab.poolshift("recover", scene.move, "--keep", "overlay")
            assert ceph.leftovers(scene.move) == []
    scene.reusable, scene.guest.host = False, "b"
    scene.guest.start_when_admitted().check_on(ceph, scene.image)


@soak
def test_an_overlay_that_a_start_has_merged_is_not_merged_again(lab, ceph, scene):
    guest = scene.guest
    with lab.reloaded('patience = "3s"\n'), armed(lab, "agent", "before-copy-rest") as point:
        scene.start()
        point.reached()
        guest.alive(20).define("b", guest.xml(persistent=True))
        with guest.host_down():
            point.release()
            assert lab.wait(scene.move)["state"] == "needs-attention"
            scene.reusable, guest.host = False, "b"
            guest.start_when_admitted().domain().destroy()
            lab.poolshift("forget", scene.move)
            assert "later writes than the overlay" in refusal(lab, scene.move, "overlay")
            lab.poolshift("recover", scene.move, "--keep", "source")
    assert guest.lost_writes(ceph, scene.image) == 0 and ceph.leftovers(scene.move) == []


@soak
def test_after_a_restore_the_copy_that_the_backup_does_not_know_is_kept(lab, ceph, image, defined, tmp_path):
    digest = ceph.digest(image)
    with armed(lab, "coordinator", "after-end-cutover") as late:
        with armed(lab, "coordinator", "before-create-destination") as early:
            move = lab.start_move(image, "volumes")
            early.reached()
            lab.poolshift("state", "backup", tmp_path / "backup")
        late.reached()
        with lab.killed(*COORDINATORS):
            late.release()
            lab.lose_journal()
            lab.poolshift("state", "restore", tmp_path / "backup")
    assert lab.wait(move)["error"]["code"] == "restored"
    keep(lab, ceph, move, "destination", {"source"})
    assert ceph.digest(fast(image)) == digest
    defined.start_when_admitted().check_on(ceph, fast(image))
