"""`poolshift retype`, whose volumes are a batch like any other."""
import time
import uuid

import pytest

from harness.lab import until
from retypes import await_hold, ends_as, filled, task
from scene import assert_proved

pytestmark = pytest.mark.soak


def states(report):
    return {one["volume"]: one["state"] for one in report["volumes"]}


def closed_window():
    return "-".join(time.strftime("%H:%M", time.gmtime(time.time() + hours * 3600)) for hours in (5, 6))


def test_a_whole_type_is_planned_and_outlives_the_cli_and_its_leader(lab, ceph, cloud, server):
    old = cloud.make_type("slow")["name"]
    ends_as(cloud, server.volumes[1], cloud.retype(server.volumes[1], old))
    moved = [server.volumes[1], *(filled(cloud, old) for _ in range(3))]
    cached, busy = filled(cloud, old, name=f"image-{uuid.uuid4()}"), filled(cloud, old)
    cloud.call("volumev3", f"/volumes/{busy}/action", {"os-reset_status": {"status": "error"}})
    left = {cached: "skipped", busy: "refused"}
    plan = cloud.poolshift("retype", "--from-type", old, "--type", "fast", "--dry-run", status=1)
    assert states(plan) == {**dict.fromkeys(moved, "planned"), **left}
    assert plan["guests"][0]["domain"] == server.name and plan["estimate"] and not cloud.hand_overs()

    lab.poolshift("limit", "--bandwidth", "64K")
    batch = cloud.poolshift("retype", "--from-type", old, "--type", "fast", "--bandwidth", "100M", "--detach")["id"]
    assert lab.poolshift("pause", batch)["state"] == "paused"
    lab.poolshift("limit", "--bandwidth", "0")
    with lab.killed(lab.leader()):
        assert {cloud.volume(one)["status"] for one in moved} == {"in-use", "available"}
        lab.poolshift("resume", batch)
        report = lab.poolshift("wait", batch, status=1)
    assert [cloud.volume(one)["volume_type"] for one in moved] == ["fast"] * 4 and not cloud.hand_overs()
    assert report["counts"] == dict(volumes=6, complete=4, skipped=1, refused=1, failed=0, cancelled=0)
    for entry in report["entries"]:
        if entry["move"]:
            assert_proved(lab.poolshift("show", entry["move"]))
    assert "volume-busy" in lab.run("poolshift", "show", batch, "--format", "csv")
    ends_as(cloud, moved[0], "fast", server)

    cloud.call("volumev3", f"/volumes/{busy}/action", {"os-reset_status": {"status": "available"}})
    assert lab.poolshift("retry", batch)["state"] == "complete"
    ends_as(cloud, busy, "fast")
    logs = "".join(path.read_text(errors="replace") for path in (lab.dir / "log").glob("coordinator-*.log"))
    assert cloud.variables["OS_PASSWORD"] not in logs + lab.run("poolshift", "show", batch, "--format", "json")


def test_volumes_stay_their_users_until_the_window_and_a_cancel_leaves_nothing(lab, ceph, cloud):
    kept, deleted = filled(cloud), filled(cloud)
    batch = cloud.poolshift("retype", kept, deleted, "--type", "fast", "--window", closed_window(), "--detach")["id"]
    await_hold(lab, batch, "window")
    cloud.delete("snapshot", cloud.create("snapshot", volume_id=kept))
    for kind in ("fast", cloud.make_type("slow")["name"]):
        told = len(cloud.messages(kept))
        cloud.retype(kept, kind)
        until(lambda: len(cloud.messages(kept)) > told, "the refusal", slowest=1)
        assert (cloud.messages(kept)[0], cloud.settled(kept)["volume_type"]) == ("POOLSHIFT_VOLUME_BUSY", "slow")
    cloud.delete("volume", deleted)
    assert lab.poolshift("show", batch)["counts"]["cancelled"] == 1
    assert lab.poolshift("cancel", batch)["state"] == "cancelled"
    ends_as(cloud, kept, "slow")
    assert not [name for name in ceph.names("volumes") if "poolshift" in name]


def test_what_cinder_refuses_at_its_turn_fails_with_its_reason(lab, cloud):
    volume, kind = filled(cloud), cloud.make_type("fast")["name"]
    cloud.call("volumev3", f"/os-quota-sets/{cloud.project}", {"quota_set": {f"volumes_{kind}": 0}}, "PUT")
    [report] = cloud.poolshift("retype", volume, "--type", kind, status=1)["volumes"]
    assert report["state"] == "failed" and "Maximum number of volumes" in report["reason"]["message"]
    ends_as(cloud, volume, "slow")


def test_a_volume_that_needs_no_move_gets_its_type_and_a_direct_move_is_refused(lab, cloud):
    volume, kind, absent = filled(cloud), cloud.make_type("slow")["name"], str(uuid.uuid4())
    before = lab.poolshift("list")
    assert states(cloud.poolshift("retype", volume, absent, "--type", kind, status=1)) == {
        volume: "complete", absent: "refused"}
    ends_as(cloud, volume, kind)
    with lab.reloaded('[openstack]\npools = ["volumes", "volumes.hdd"]\n'):
        assert lab.poolshift("move", cloud.image(volume), "--to", "volumes",
                             status=1)["error"]["code"] == "cinder-volume"
        assert lab.poolshift("list") == before
        task(cloud, "Retyping many volumes", volume, legacy=kind).finish(0, 0)
    ends_as(cloud, volume, "fast")


def test_someone_who_is_no_admin_is_told_so(cloud, server, name):
    project = cloud.call("identity", "/projects", {"project": {"name": name, "domain_id": "default"}})["project"]["id"]
    user = cloud.call("identity", "/users", {"user": {"name": name, "password": name}})["user"]["id"]
    [role] = cloud.call("identity", "/roles?name=member")["roles"]
    cloud.send("identity", f"/projects/{project}/users/{user}/roles/{role['id']}", method="PUT")
    for words in (("retype", server.volumes[1], "--type", "fast"), ("move", "--server", server.id, "--to", "volumes")):
        said = cloud.command("env", f"OS_USERNAME={name}", f"OS_PASSWORD={name}", f"OS_PROJECT_NAME={name}",
                             "poolshift", *words)
        assert "must name an admin" in said.stderr, said.stderr


def test_an_undo_behind_cinders_back_is_refused(lab, cloud):
    volume = filled(cloud)
    assert "--pool" in cloud.poolshift("retype", "--from-type", "slow", "--pool", "volumes", "--type", "fast",
                                       status=2)["error"]["message"]
    batch = cloud.poolshift("retype", volume.upper(), "--type", "fast")
    for job in (batch["id"], batch["volumes"][0]["move"]):
        assert lab.poolshift("undo", job, status=1)["error"]["code"] == "cannot-undo"
    ends_as(cloud, volume, "fast")


def test_of_a_types_several_back_ends_the_chosen_one_gets_the_volumes(lab, ceph, cloud):
    lab.run("ceph", "osd", "pool", "create", "retiring", "4")
    lab.run("rbd", "pool", "init", "retiring")
    with cloud.cinder_with("[DEFAULT]\nenabled_backends = fast,slow,other\n[other]\nvolume_backend_name = fast\n"):
        until(lambda: "@other" in str(cloud.call("volumev3", "/scheduler-stats/get_pools")), "the back end", slowest=1)
        volumes = {"control@fast#fast": filled(cloud), "control@other#fast": filled(cloud)}
        error = cloud.poolshift("retype", *volumes.values(), "--type", "fast", status=2)["error"]
        assert "--backend" in error["remedy"]
        for backend, volume in volumes.items():
            cloud.poolshift("retype", volume, "--type", "fast", "--backend", backend)
            assert cloud.volume(volume)["os-vol-host-attr:host"] == backend and ceph.exists(cloud.image(volume))
            cloud.delete("volume", volume)
    cloud.call("volumev3", "/os-services/disable", {"host": "control@other", "binary": "cinder-volume"}, "PUT")
    until(lambda: "@other" not in str(cloud.call("volumev3", "/scheduler-stats/get_pools")), "it to go", 120, 1)
