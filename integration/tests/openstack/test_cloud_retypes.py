"""An ordinary `cinder retype`, for each kind of volume that needs no other service."""
import json
import time

import pytest

from harness.failpoints import armed
from harness.lab import request, until
from harness.openstack import POOLS
from harness.server import Server
from retypes import PURGING, ends_as, filled, is_refused, last_move, task
from scene import assert_proved, fenced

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


def migrate(cloud, volume, forced):
    """To the other back end, which it returns, with a type that fits both."""
    anywhere = cloud.call("volumev3", "/types", {"volume_type": {"name": f"any-{time.time_ns()}"}})["volume_type"]
    other, old = cloud.other_type(volume), cloud.image(volume)
    ends_as(cloud, volume, cloud.retype(volume, anywhere["name"]))
    cloud.call("volumev3", f"/volumes/{volume}/action",
               {"os-migrate_volume": {"host": f"control@{other}#{other}", "force_host_copy": forced}})
    ends_as(cloud, volume, anywhere["name"])
    job = last_move(cloud.lab)
    assert_proved(job)
    assert job["hand_over"]["asks_first"] and job["source"] == old and not cloud.ceph.exists(old)
    assert job["destination"] == cloud.image(volume) == f"{POOLS[other]}/volume-{volume}"
    return other


@soak
@pytest.mark.parametrize("forced", [False, True])
def test_a_migration_keeps_the_type(cloud, forced):
    migrate(cloud, filled(cloud), forced)


@soak
def test_a_forced_host_copy_under_a_running_server_is_an_ordinary_move(cloud, server):
    volume, pid, volumes = server.volumes[1], server.pid(), len(cloud.volumes())
    backend = migrate(cloud, volume, forced=True)
    server.check()
    assert cloud.volume(volume)["status"] == "in-use" and server.pid() == pid and len(cloud.volumes()) == volumes
    server.reboot_hard().check()
    ends_as(cloud, volume, cloud.retype(volume, backend), server)


@soak
def test_an_attached_volume_that_cannot_be_retyped_in_place_is_not_left_to_novas_copy(cloud, server):
    volume = server.volumes[1]
    kind = cloud.make_type(cloud.volume(volume)["volume_type"])
    limits = cloud.call("volumev3", "/qos-specs", {"qos_specs": {
        "name": kind["name"], "consumer": "back-end", "read_iops_sec": "many"}})["qos_specs"]
    cloud.call("volumev3", f"/qos-specs/{limits['id']}/associate?vol_type_id={kind['id']}")
    is_refused(cloud, volume, kind["name"], "POOLSHIFT_OPENSTACK")
    server.check()


@soak
def test_a_swap_of_one_volume_for_another_is_left_to_nova(lab, cloud):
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


@soak
def test_an_unfinished_swap_of_an_earlier_release_is_named_and_nothing_of_it_is_touched(lab, ceph, cloud, image):
    def call(method, route, body=""):
        status, _, reply = request(lab.identity(), method, lab.url(lab.leader()) + route, body)
        assert status < 300, reply
        return reply
    volume, temporary = filled(cloud), filled(cloud, "fast")
    kept = cloud.image(temporary)
    move = call("POST", "/v1/moves", json.dumps({"source": image, "to": "volumes", "hand_over": {
        "owner": "nova:host-a", "details": {"volume": volume, "temporary": temporary, "server": ""}}}))["id"]
    assert_proved(lab.wait(move))
    for service in ("cinder-volume", "nova-compute-a"):
        until(lambda: f"has not finished poolshift move {move}" in lab.log(service), "the swap to be named")
    is_refused(cloud, volume, "fast", "POOLSHIFT_VOLUME_BUSY")
    lab.run("mariadb", "--no-defaults", "-S", lab.dir / "openstack/mariadb.sock", "cinder", "-e",
            f"update volumes set migration_status = 'target:{volume}' where id = '{temporary}'; "
            f"update volumes set migration_status = 'migrating', previous_status = status where id = '{volume}'")
    cloud.restart("cinder-volume")
    until(lambda: f"Volume {volume} is in a migration of Cinder's own" in lab.log("cinder-volume"), "the warning")
    cloud.call("volumev3", f"/volumes/{volume}/action",
               {"os-migrate_volume_completion": {"new_volume": temporary, "error": True}})
    until(lambda: temporary not in str(cloud.volumes()), "Cinder to drop the temporary volume's record", slowest=1)
    assert ceph.exists(kept) and f"Keeping the image of the temporary volume {temporary}" in lab.log("cinder-volume")
    assert [one["id"] for one in cloud.hand_overs()] == [move]
    call("DELETE", f"/v1/hand-overs/{move}")
    lab.run("rbd", "rm", kept)
    ends_as(cloud, volume, cloud.retype(volume))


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
    with armed(lab, "coordinator", "after-end-cutover") as point:
        cloud.retype(volume)
        point.reached()
        move = last_move(lab)["id"]
        ceph.fill(fenced(image, move), 0, 4096)
    assert lab.wait(move)["error"]["code"] == "proof-failed"
    written = ceph.digest(fenced(image, move))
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
    with cloud.cinder_with(PURGING):
        cloud.delete("volume", deleted)
        until(lambda: not ceph.trash("volumes.hdd", f"volume-{deleted}"), "Cinder's purge")
    assert ceph.trash(*source.split("/"))


def test_the_drivers_follow_a_new_authority_by_themselves(lab, cloud):
    def waiting_for():
        return set(lab.poolshift("authority", "status")["waiting_for"])
    trusted = [lab.identity(name) / "ca.pem" for name in ("cinder@lab", "nova@agent-a")]
    lab.poolshift("authority", "replace")
    until(lambda: all(one.read_text().count("BEGIN") == 2 for one in trusted) and not waiting_for(), "everyone")
    until(lambda: not lab.attempt("poolshift", "authority", "finish").returncode, "the finish", 90)
    until(lambda: {one.read_text() for one in trusted} == {(lab.identity() / "ca.pem").read_text()},
          "the drivers to drop the old one")
