"""An ordinary `cinder retype`, for each kind of volume that needs no other service."""
import time

import pytest

from harness.failpoints import armed
from harness.lab import ROOT, until
from harness.server import Server
from retypes import ends_as, filled, is_refused, last_move, task
from scene import assert_proved

soak = pytest.mark.soak


def test_a_retype_survives_a_hard_reboot_and_a_live_migration(lab, ceph, cloud, server):
    volume = server.volumes[1]
    old = cloud.image(volume)
    page = task(cloud, "Retyping one volume", volume)
    page.follow(0)
    ends_as(cloud, volume, "fast", server)
    page.finish(0)
    assert_proved(last_move(lab))
    assert ceph.trash(*old.split("/")) and not ceph.exists(old)
    assert cloud.poolshift("verify")["findings"] == []
    server.reboot_hard().check()
    server.migrate()
    server.check()


@soak
def test_a_reboot_during_the_copy_does_not_wait_and_one_during_the_cutover_does(lab, cloud, server):
    volume = server.volumes[0]
    with armed(lab, "coordinator", "before-trash-source") as late:
        with armed(lab, "coordinator", "after-copy-head") as early:
            kind = cloud.retype(volume)
            early.reached()
            server.reboot_hard().alive()
        late.reached()
        pid = server.pid()
        cloud.call("compute", f"/servers/{server.id}/action", {"reboot": {"type": "HARD"}})
        assert server.alive(30).pid() == pid
    assert server.await_state("ACTIVE").pid() != pid
    ends_as(cloud, volume, kind, server)


@soak
@pytest.mark.parametrize("attached", [True, False])
def test_snapshots_can_be_listed_made_into_volumes_and_deleted_afterwards(ceph, cloud, server, attached):
    volume = server.volumes[1] if attached else filled(cloud)
    snapshots = [cloud.create("snapshot", volume_id=volume, force=True) for _ in range(2)]
    digests = [ceph.digest(cloud.image(volume), f"snapshot-{snapshot}") for snapshot in snapshots]
    with armed(cloud.lab, "coordinator", "before-trash-source") as point:
        kind = cloud.retype(volume)
        point.reached()
        cloud.call("volumev3", f"/snapshots/{snapshots[0]}", method="DELETE")
        cloud.await_state("volumev3", "snapshot", snapshots[0], "available")
    ends_as(cloud, volume, kind, server)
    for snapshot, digest in zip(snapshots, digests):
        made = cloud.create(size=1, snapshot_id=snapshot)
        assert cloud.volume(made)["volume_type"] == kind and ceph.digest(cloud.image(made)) == digest
        cloud.delete("volume", made)
        cloud.delete("snapshot", snapshot)
    assert ceph.snapshots(cloud.image(volume)) == [] and cloud.miscounted() == {}


@soak
def test_a_volume_leaves_its_clones_behind_and_each_can_be_cloned_moved_and_deleted(ceph, cloud):
    parent = filled(cloud)
    first, second = (cloud.create(size=1, source_volid=parent) for _ in range(2))
    data = ceph.read(cloud.image(parent), 0, 4096)
    ends_as(cloud, parent, cloud.retype(parent))
    assert ceph.snapshots(cloud.image(parent)) == []
    third = cloud.create(size=1, source_volid=first)
    ends_as(cloud, second, cloud.retype(second))
    assert ceph.parent(cloud.image(second)) is None
    for volume in (parent, third, second, first):
        image = cloud.image(volume)
        assert ceph.read(image, 0, 4096) == data
        cloud.delete("volume", volume)
        assert not ceph.exists(image) and not ceph.exists(image + ".deleted")


@soak
@pytest.mark.parametrize("attached", [True, False])
def test_a_type_with_limits_is_moved_by_poolshift_and_has_them_applied(lab, ceph, cloud, server, attached):
    volume = server.volumes[1] if attached else filled(cloud)
    old, kind = cloud.volume(volume)["volume_type"], cloud.make_type(cloud.other_type(volume))
    limits = cloud.call("volumev3", "/qos-specs", {"qos_specs": {
        "name": kind["name"], "consumer": "back-end", "read_iops_sec": "5000"}})["qos_specs"]
    cloud.call("volumev3", f"/qos-specs/{limits['id']}/associate?vol_type_id={kind['id']}")
    for wanted, meta in ((kind["name"], {"conf_rbd_qos_read_iops_limit": "5000"}), (old, {})):
        ends_as(cloud, volume, cloud.retype(volume, wanted), server)
        assert_proved(last_move(lab))
        assert last_move(lab)["destination"] == cloud.image(volume)
        with ceph.open(cloud.image(volume), read_only=True) as image:
            assert dict(image.metadata_list()) == meta


@soak
def test_a_migration_keeps_the_type(lab, cloud):
    anywhere = cloud.call("volumev3", "/types", {"volume_type": {"name": f"any-{time.time_ns()}"}})["volume_type"]
    volume = filled(cloud)
    ends_as(cloud, volume, cloud.retype(volume, anywhere["name"]))
    cloud.call("volumev3", f"/volumes/{volume}/action", {"os-migrate_volume": {"host": "control@fast#fast"}})
    ends_as(cloud, volume, anywhere["name"])
    assert last_move(lab)["destination"] == cloud.image(volume) == f"volumes/volume-{volume}"


@soak
def test_a_cancel_leaves_everything_as_it_was_and_tells_the_user(lab, ceph, cloud, server):
    volume = server.volumes[1]
    kind, images = cloud.volume(volume)["volume_type"], (ceph.names("volumes"), ceph.names("volumes.hdd"))
    with armed(lab, "coordinator", "after-copy-head") as point:
        cloud.retype(volume)
        point.reached()
        lab.poolshift("cancel", last_move(lab)["id"], "--detach")
    ends_as(cloud, volume, kind, server)
    assert (ceph.names("volumes"), ceph.names("volumes.hdd")) == images
    assert cloud.messages(volume)[0] == "POOLSHIFT_CANCELLED"


@soak
def test_an_operator_keeps_the_source_and_the_volume_is_freed_on_its_old_type(lab, ceph, cloud):
    volume = filled(cloud)
    image = cloud.image(volume)
    with armed(lab, "coordinator", "after-publish-destination") as point:
        cloud.retype(volume)
        point.reached()
        move = last_move(lab)["id"]
        ceph.fill(fenced := f"{image}.poolshift-{move}-source", 0, 4096)
    assert lab.wait(move)["error"]["code"] == "proof-failed"
    written = ceph.digest(fenced)
    lab.poolshift("recover", move, "--keep", "source")
    ends_as(cloud, volume, "slow")
    assert ceph.digest(image) == written and ceph.leftovers(move) == []
    ends_as(cloud, volume, cloud.retype(volume))


@soak
def test_a_token_that_ends_and_a_leader_that_dies_during_the_copy(lab, cloud, server):
    volume, token = server.volumes[1], cloud.log_in()
    with armed(lab, "coordinator", "after-copy-head") as point:
        kind = cloud.retype(volume, X_Auth_Token=token)
        leader = point.reached()
        cloud.call("identity", "/auth/tokens", method="DELETE", X_Subject_Token=token)
        with lab.killed(leader):
            ends_as(cloud, volume, kind, server)


@soak
def test_a_volume_is_refused_while_its_servers_host_does_not_answer(lab, cloud, server):
    volume, compute = server.volumes[1], f"nova-compute-{server.host}"
    lab.control("kill", compute)
    lab.restart(lab.leader())
    is_refused(cloud, volume, cloud.other_type(volume), "POOLSHIFT_STOCK_DRIVER")
    [report] = cloud.poolshift("retype", volume, "--type", cloud.other_type(volume), status=1)["volumes"]
    assert report["reason"]["code"] == "stock-driver" and not cloud.hand_overs()
    cloud.restart(compute)


@soak
def test_a_server_that_is_deleted_during_the_copy_leaves_its_volume_retyped_and_free(lab, cloud):
    server = Server(cloud)
    with armed(lab, "coordinator", "after-copy-head") as point:
        kind = cloud.retype(server.volumes[1])
        point.reached()
        server.remove()
    ends_as(cloud, server.volumes[1], kind)
    assert cloud.volume(server.volumes[1])["status"] == "available"


@soak
def test_a_volume_stays_under_a_server_whose_attachment_cinder_has_lost(cloud):
    server = Server(cloud)
    volume = server.volumes[1]
    cloud.call("volumev3", f"/volumes/{volume}/action",
               {"os-reset_status": {"status": "available", "attach_status": "detached"}})
    cloud.retype(volume)
    ends_as(cloud, volume, "slow")
    assert cloud.messages(volume) == ["POOLSHIFT_NOVA_DOMAIN"] and server.images()[1] == cloud.image(volume)
    server.remove()


@soak
def test_cinders_purge_leaves_retired_sources_alone(lab, ceph, cloud):
    deleted, moved = filled(cloud), filled(cloud)
    source = cloud.image(moved)
    with lab.reloaded('deferment = "0s"\n'):
        ends_as(cloud, moved, cloud.retype(moved))
    with cloud.cinder_with("[backend_defaults]\nenable_deferred_deletion = true\ndeferred_deletion_purge_interval = 1"):
        cloud.delete("volume", deleted)
        until(lambda: not ceph.trash("volumes.hdd", f"volume-{deleted}"), "Cinder's purge")
    assert ceph.trash(*source.split("/"))


@pytest.mark.parametrize("project, owner, change, message", [
    ("cinder", "cinder.volume.drivers.rbd", "del owner.RBDDriver._get_clone_info", "there is no"),
    ("nova", "nova.virt.libvirt.driver", "owner.LibvirtDriver.power_on = lambda self, server: None", "does not take"),
    pytest.param("cinder", "cinder.version", "owner.version_info.version_string = lambda: '18.2.1'", "versions 21 to",
                 marks=soak)])
def test_a_driver_stops_on_a_release_that_it_does_not_fit(lab, cloud, project, owner, change, message):
    script = (f"import {project}.objects; {project}.objects.register_all(); import {owner} as owner; {change}; "
              f"from poolshift_openstack.{project}_driver import PoolshiftDriver; PoolshiftDriver()")
    quiet = "import oslo_utils.netutils as net; net.get_my_ipv4 = lambda: '127.0.0.1'; "
    result = lab.attempt("env", f"PYTHONPATH={ROOT}/agents/openstack", "EVENTLET_NO_GREENDNS=yes", "/usr/bin/python3",
                         "-B", "-c", quiet + script)
    assert f"poolshift's drivers do not fit {project}" in result.stderr and message in result.stderr


def test_the_drivers_follow_a_new_authority_by_themselves(lab, cloud):
    def waiting_for():
        return set(lab.poolshift("authority", "status")["waiting_for"])
    trusted = lab.identity("openstack") / "ca.pem"
    lab.poolshift("authority", "replace")
    until(lambda: trusted.read_text().count("BEGIN") == 2 and not waiting_for(), "everyone to go over")
    until(lambda: not lab.attempt("poolshift", "authority", "finish").returncode, "the finish", 90)
    until(lambda: trusted.read_text() == (lab.identity() / "ca.pem").read_text(), "the drivers to drop the old one")
