"""Retypes by Nova's swap, in a fleet at level 1."""
import pytest

from harness.failpoints import armed
from harness.lab import until
from harness.server import Server
from retypes import ends_as, filled, last_move
from scene import assert_proved

pytestmark = [pytest.mark.soak, pytest.mark.usefixtures("cloud", "level_1")]


def test_a_retype_carries_snapshots_and_a_detached_one_outlives_cinder_volume(lab, ceph, cloud, server):
    volume, detached = server.volumes[1], filled(cloud)
    snapshot = cloud.create("snapshot", volume_id=volume, force=True)
    [report] = cloud.poolshift("retype", volume, "--type", "fast")["volumes"]
    assert_proved(lab.poolshift("show", report["move"]))
    ends_as(cloud, volume, "fast", server)
    assert [one[0] for one in ceph.snapshots(cloud.image(volume))] == [f"snapshot-{snapshot}"]
    cloud.delete("snapshot", snapshot)
    with armed(lab, "coordinator", "before-trash-source") as point:
        cloud.retype(detached)
        point.reached()
        cloud.restart("cinder-volume")
    ends_as(cloud, detached, "fast")


def test_a_swap_that_is_no_migration_is_left_to_nova(lab, cloud):
    server, before = Server(cloud).alive(), lab.poolshift("list")
    old, new = server.volumes[1], cloud.create(size=1, volume_type="fast")
    try:
        cloud.call("compute", f"/servers/{server.id}/os-volume_attachments/{old}",
                   {"volumeAttachment": {"volumeId": new}}, "PUT")
    except AssertionError as error:
        # Later releases of Nova take no such swap.
        assert "is not migrating" in str(error)
    else:
        cloud.await_state("volumev3", "volume", new, "in-use")
        server.volumes[1] = new
    server.check()
    assert lab.poolshift("list") == before
    server.remove()


def test_cinder_gives_up_after_the_switch_and_may_not_delete_the_destination(lab, cloud, server):
    volume = server.volumes[1]
    kind = cloud.volume(volume)["volume_type"]
    with armed(lab, "coordinator", "before-trash-source") as point:
        cloud.retype(volume)
        point.reached()
        job = last_move(lab)
        temporary = job["hand_over"]["details"]["temporary"]
        # What Nova does on an error. Its next call, on this attachment, then fails.
        for attachment in cloud.call("volumev3", f"/attachments?volume_id={temporary}")["attachments"]:
            cloud.call("volumev3", f"/attachments/{attachment['id']}", method="DELETE")
        cloud.call("volumev3", f"/volumes/{volume}/action",
                   {"os-migrate_volume_completion": {"new_volume": temporary, "error": True}})
        until(lambda: f"Keeping the image of volume {temporary}" in lab.log("cinder-volume"), "the refusal")
        assert server.alive().lost_writes(cloud.ceph, job["destination"]) == 0
    ends_as(cloud, volume, kind, server)
    assert last_move(lab)["hand_over"]["details"]["undoes"] == job["id"]


@pytest.mark.parametrize("when, finishes", [("after-copy-diff", False), ("before-trash-source", True)])
def test_nova_compute_dies_during_the_move(lab, cloud, server, when, finishes):
    volume = server.volumes[1]
    old = cloud.volume(volume)["volume_type"]
    with armed(lab, "coordinator", when) as point:
        new = cloud.retype(volume)
        point.reached()
        move = last_move(lab)["id"]
        with lab.killed(f"nova-compute-{server.host}"):
            if finishes:
                point.release()
                assert_proved(lab.wait(move))
        until(lambda: finishes or lab.poolshift("show", move)["orders"][-1]["what"] == "cancel", "the cancel", 120)
    ends_as(cloud, volume, new if finishes else old, server)


@pytest.mark.parametrize("service, step, finishes", [
    ("nova-compute-a", "Swaps.swap", False), ("cinder-volume", "Volume.finish_volume_migration", True),
    ("cinder-volume", "VolumeAttachment.save", True)])
def test_a_volume_that_a_death_left_retyping_or_completing_is_freed(cloud, server, service, step, finishes):
    volume = server.volumes[1]
    old = cloud.volume(volume)["volume_type"]
    with cloud.dying(service.removesuffix("-a"), step) as has_died:
        new = cloud.retype(volume)
        until(has_died, "the death", 120)
    cloud.restart(service)
    ends_as(cloud, volume, new if finishes else old, server)
    server.reboot_hard().check()
