"""Real retypes, in the order of their story. The first runs on OpenStack's own drivers."""
import re
import time

import pytest

from harness.ceph import MIB
from harness.failpoints import armed
from harness.lab import COORDINATORS, ROOT, request, until
from harness.openstack import Cloud, Server
from scene import assert_proved

soak = pytest.mark.soak


@pytest.fixture(scope="module")
def cloud(lab, ceph):
    return Cloud(lab, ceph, "poolshift")


@pytest.fixture(scope="module")
def server(cloud):
    made = Server(cloud)
    yield made
    made.remove()


def hand_overs(lab):
    return request(lab.identity(), "GET", lab.url(lab.leader()) + "/v1/hand-overs")[2]["moves"]


def last_move(lab):
    return lab.poolshift("list")["moves"][0]


def ends_as(cloud, server, volume, kind):
    until(lambda: not hand_overs(cloud.lab), "the hand-over to close", 150)
    assert cloud.settled(volume)["volume_type"] == kind
    until(lambda: not [one for one in cloud.volumes() if one["migration_status"] not in (None, "success", "error")],
          "the temporary volume to go")
    server.check()


def procedure(title):
    """The commands under a heading of the manual."""
    return re.search(rf"# {title}\n.*?```sh\n(.*?)```", (ROOT / "docs/openstack.md").read_text(), re.S)[1]


def follow(cloud, title, **values):
    script = f"""nova-manage() {{ {ROOT}/integration/openstack-service nova-manage \
                     --config-file {cloud.lab.dir}/openstack/etc/nova.conf "$@"; }}
                 cinder-manage() {{ {ROOT}/integration/openstack-service cinder-manage \
                     --config-file {cloud.lab.dir}/openstack/etc/cinder.conf "$@"; }}
                 {procedure(title)}"""
    result = cloud.command(*(f"{name}={value}" for name, value in values.items()), "bash", "-ec", script)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_stock_drivers_leave_the_guest_behind_and_verify_finds_it_and_repair_saves_every_write(lab, ceph):
    cloud = Cloud(lab, ceph, "stock")
    server = Server(cloud)
    volume = server.volumes[1]
    old = cloud.image(volume)
    assert cloud.poolshift("retype", volume, "--type", "fast",
                           status=1)["volumes"][0]["reason"]["code"] == "stock-driver"
    cloud.retype(volume)
    assert cloud.settled(volume)["volume_type"] == "fast"
    stale = cloud.image(volume)
    assert old in server.images() and not ceph.exists(old)
    # Cinder tried to remove the image first, and librbd fails the guest's writes while it has the lock for that.
    server.excused = server.alive(20).count("ERR")
    assert server.lost_writes(ceph, stale) > 0

    found = {finding["code"] for finding in cloud.poolshift("verify", status=2)["findings"]}
    assert found == {"trashed-image-in-use", "cinder-guest-elsewhere"}
    lab.poolshift("repair", "--yes")
    assert server.reboot_hard().alive().lost_writes(ceph, old) == 0

    # Cinder's records are still wrong, and the manual's way to mend them is to make them true.
    server.act("os-stop", state="SHUTOFF")
    follow(cloud, "Recovering", OLD=old, POOL="volumes", SERVER=server.id, VOLUME=volume, HOST="host-a")
    server.act("os-start").alive().check()
    assert cloud.poolshift("verify")["findings"] == []
    server.remove()


@pytest.mark.parametrize("disk", [1, pytest.param(0, marks=soak)], ids=["data", "boot"])
def test_a_retype_survives_a_hard_reboot_and_a_live_migration(lab, ceph, cloud, server, disk):
    volume = server.volumes[disk]
    old, kind = cloud.image(volume), cloud.other_type(volume)
    assert cloud.command("cinder", "retype", "--migration-policy", "on-demand", volume, kind).returncode == 0
    cloud.settled(volume)
    ends_as(cloud, server, volume, kind)
    assert_proved(last_move(lab))
    assert ceph.trash(*old.split("/")) and not ceph.exists(old)
    assert cloud.poolshift("verify")["findings"] == []
    server.reboot_hard().check()
    server.migrate()
    server.check()


@soak
@pytest.mark.parametrize("attached", [True, False])
def test_snapshots_can_be_listed_made_into_volumes_and_deleted_afterwards(lab, ceph, cloud, server, attached):
    volume = server.volumes[1] if attached else cloud.create(size=1, volume_type="slow")
    if not attached:
        ceph.fill(cloud.image(volume), 0, 8 * MIB)
    snapshots = [cloud.create("snapshot", volume_id=volume, force=True) for _ in range(2)]
    digests = [ceph.digest(cloud.image(volume), f"snapshot-{snapshot}") for snapshot in snapshots]
    kind = cloud.other_type(volume)
    [report] = cloud.poolshift("retype", volume, "--type", kind)["volumes"]
    assert_proved(lab.poolshift("show", report["move"]))
    ends_as(cloud, server, volume, kind)
    assert {one["id"]
            for one in cloud.call("volumev3", f"/snapshots?volume_id={volume}")["snapshots"]} == set(snapshots)
    for snapshot, digest in zip(snapshots, digests):
        made = cloud.create(size=1, snapshot_id=snapshot)
        assert cloud.volume(made)["volume_type"] == kind and ceph.digest(cloud.image(made)) == digest
        cloud.delete("volume", made)
        cloud.delete("snapshot", snapshot)
    assert ceph.snapshots(cloud.image(volume)) == []


@soak
def test_a_swap_that_is_no_migration_is_left_to_nova(lab, cloud):
    server, before = Server(cloud), lab.poolshift("list")
    old, new = server.volumes[1], cloud.create(size=1, volume_type="fast")
    cloud.call("compute", f"/servers/{server.id}/os-volume_attachments/{old}", {"volumeAttachment": {"volumeId": new}},
               "PUT")
    cloud.await_state("volumev3", "volume", new, "in-use")
    server.volumes[1] = new
    server.check()
    assert lab.poolshift("list") == before
    server.remove()


@soak
def test_a_cancel_leaves_everything_as_it_was(lab, ceph, cloud, server):
    volume = server.volumes[1]
    kind, images = cloud.volume(volume)["volume_type"], (ceph.names("volumes"), ceph.names("volumes.hdd"))
    with armed(lab, "coordinator", "after-copy-head") as point:
        cloud.retype(volume)
        point.reached()
        lab.poolshift("cancel", last_move(lab)["id"], "--detach")
    ends_as(cloud, server, volume, kind)
    assert (ceph.names("volumes"), ceph.names("volumes.hdd")) == images


@soak
def test_a_token_that_ends_and_a_leader_that_dies_during_the_copy(lab, cloud, server):
    volume, token = server.volumes[1], cloud.log_in()
    with armed(lab, "coordinator", "after-copy-head") as point:
        kind = cloud.retype(volume, X_Auth_Token=token)
        leader = point.reached()
        # Harsher than expiry, which a service token would excuse.
        cloud.call("identity", "/auth/tokens", method="DELETE", X_Subject_Token=token)
        with lab.killed(leader):
            ends_as(cloud, server, volume, kind)
    assert "Completing the migration" not in lab.log(f"nova-compute-{server.host}")


@soak
def test_cinder_is_down_just_after_the_swap_returns(lab, cloud, server):
    volume, compute = server.volumes[1], f"nova-compute-{server.host}"
    failures = lab.log(compute).count("Failed to swap volume")
    with armed(lab, "coordinator", "before-trash-source") as point:
        kind = cloud.retype(volume)
        point.reached()
        with lab.killed("cinder-api"):
            point.release()
            until(lambda: lab.log(compute).count("Failed to swap volume") > failures, "Nova to fail", 120)
            until(lambda: "Cannot finish the hand-over" in lab.log(compute), "Nova to give up", 120)
    cloud.use("poolshift")
    ends_as(cloud, server, volume, kind)
    server.reboot_hard().check()


@soak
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
    ends_as(cloud, server, volume, kind)
    assert last_move(lab)["hand_over"]["details"]["undoes"] == job["id"]
    server.reboot_hard().check()


@soak
@pytest.mark.parametrize("when, finishes", [("after-copy", False), ("before-trash-source", True)])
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
    ends_as(cloud, server, volume, new if finishes else old)
    server.reboot_hard().check()


@soak
def test_a_volume_stuck_in_retyping_is_freed(lab, cloud, server):
    volume, compute = server.volumes[1], f"nova-compute-{server.host}"
    old = cloud.volume(volume)["volume_type"]
    waits = lab.log(compute).count("Waiting for poolshift:")
    with lab.killed(*COORDINATORS):
        cloud.retype(volume)
        until(lambda: lab.log(compute).count("Waiting for poolshift:") > waits, "the swap")
        lab.control("kill", compute)
    cloud.use("poolshift")
    assert "cinder-retyping" in {finding["code"] for finding in cloud.poolshift("verify", status=1)["findings"]}
    [temporary] = [one["id"] for one in cloud.volumes() if one["migration_status"] == f"target:{volume}"]
    [attachment] = cloud.call("volumev3", f"/attachments?volume_id={temporary}")["attachments"]
    follow(cloud, "A volume stuck in retyping", VOLUME=volume, TEMPORARY=temporary, ATTACHMENT=attachment["id"])
    until(lambda: temporary not in str(cloud.volumes()), "the temporary volume to go")
    ends_as(cloud, server, volume, old)
    kind = cloud.retype(volume)
    cloud.settled(volume)
    ends_as(cloud, server, volume, kind)


@soak
def test_cinder_volume_dies_during_a_detached_move(lab, ceph, cloud, server):
    volume = cloud.create(size=1, volume_type="slow")
    ceph.fill(cloud.image(volume), 0, 8 * MIB)
    digest = ceph.digest(cloud.image(volume))
    with armed(lab, "coordinator", "before-trash-source") as point:
        cloud.retype(volume)
        point.reached()
        lab.control("kill", "cinder-volume")
    cloud.use("poolshift")
    ends_as(cloud, server, volume, "slow")
    assert ceph.digest(cloud.image(volume)) == digest


@soak
def test_direct_moves_are_refused_and_a_whole_type_goes_through_cinder(lab, ceph, cloud, server):
    detached = cloud.create(size=1, volume_type="slow")
    clone = cloud.create(size=1, source_volid=detached)
    error = lab.poolshift("move", cloud.image(server.volumes[1]), "--to", "volumes", "--name", "x", status=1)["error"]
    assert error["code"] == "nova-domain" and "poolshift retype" in error["remedy"]
    with lab.reloaded('[openstack]\npools = ["volumes", "volumes.hdd"]\n'):
        plan = lab.poolshift("drain", "volumes.hdd", "--to", "volumes", "--dry-run", status=1)
        assert {entry["reason"]["code"] for entry in plan["entries"]} == {"cinder-volume"}
        cloud.poolshift("retype", detached, "--type", "fast")
        cloud.delete("volume", clone)
        slow = {one["id"] for one in cloud.volumes() if one["volume_type"] == "slow"}
        report = cloud.poolshift("retype", "--from-type", "slow", "--type", "fast")
    assert {one["volume"] for one in report["volumes"] if one["state"] == "complete"} == slow != set()
    ends_as(cloud, server, detached, "fast")
    assert ceph.names("volumes.hdd") == [] and cloud.poolshift("verify")["findings"] == []


@soak
def test_a_retype_applies_the_new_types_limits(ceph, cloud, server):
    volume = server.volumes[1]
    old, backend = cloud.volume(volume)["volume_type"], cloud.other_type(volume)
    kind = cloud.call("volumev3", "/types", {"volume_type": {"name": f"limited-{time.time()}", "extra_specs": {
        "volume_backend_name": backend}}})["volume_type"]
    limits = cloud.call("volumev3", "/qos-specs", {"qos_specs": {
        "name": kind["name"], "consumer": "back-end", "read_iops_sec": "5000"}})["qos_specs"]
    cloud.call("volumev3", f"/qos-specs/{limits['id']}/associate?vol_type_id={kind['id']}")
    for wanted, meta in ((kind["name"], {"conf_rbd_qos_read_iops_limit": "5000"}), (old, {})):
        cloud.poolshift("retype", volume, "--type", wanted)
        ends_as(cloud, server, volume, wanted)
        with ceph.open(cloud.image(volume), read_only=True) as image:
            assert dict(image.metadata_list()) == meta


@soak
def test_a_stopped_servers_volume_is_refused_and_its_procedure_works(cloud, server):
    volume, kind = server.volumes[1], cloud.other_type(server.volumes[1])
    server.act("os-stop", state="SHUTOFF")
    assert cloud.poolshift("retype", volume, "--type", kind,
                           status=1)["volumes"][0]["reason"]["code"] == "server-stopped"
    server.act("os-start").act("pause", state="PAUSED")
    cloud.poolshift("retype", volume, "--type", kind)
    server.act("unpause")
    ends_as(cloud, server, volume, kind)


@soak
def test_an_ephemeral_disk_is_refused_and_its_procedure_works(lab, ceph, cloud):
    server = Server(cloud, ephemeral=True)
    disk = f"{server.id}_disk.eph0"
    assert "ephemeral" in lab.poolshift("move", f"volumes.hdd/{disk}", "--to", "volumes", status=1)["error"]["remedy"]
    server.act("os-stop", state="SHUTOFF")
    extra = lab.dir / "openstack/etc/nova-compute-a.extra"
    lab.control("kill", "nova-compute-a")
    follow(cloud, "An ephemeral disk", OLD_POOL="volumes.hdd", NEW_POOL="volumes", SERVER=server.id)
    extra.write_text("images_rbd_pool = volumes\n")
    cloud.use("poolshift")
    assert f"volumes/{disk}" in server.act("os-start").alive().images()
    assert server.lost_writes(ceph, f"volumes/{disk}") == 0
    server.remove()
    extra.unlink()


def test_the_drivers_follow_a_new_authority_by_themselves(lab, cloud):
    def waiting_for():
        return set(lab.poolshift("authority", "status")["waiting_for"])
    trusted = lab.identity("openstack") / "ca.pem"
    lab.poolshift("authority", "replace")
    until(lambda: trusted.read_text().count("BEGIN") == 2 and not waiting_for(), "everyone to go over")
    until(lambda: not lab.attempt("poolshift", "authority", "finish").returncode, "the finish", 90)
    until(lambda: trusted.read_text() == (lab.identity() / "ca.pem").read_text(), "the drivers to drop the old one")
