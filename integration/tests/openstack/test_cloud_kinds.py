"""Each kind of server and volume, and what users do with it afterwards."""
import pytest

from harness.failpoints import armed
from harness.lab import until
from harness.server import Server
from retypes import await_hold, ends_as, follow, is_refused, last_move
from scene import assert_proved

pytestmark = pytest.mark.soak


@pytest.fixture(scope="module", autouse=True)
def other_services(lab, cloud):
    names = ("barbican", "cinder-backup")
    for name in names:
        lab.control("start", name)
    until(lambda: "up" in [one["state"] for one in cloud.call(
        "volumev3", "/os-services?binary=cinder-backup")["services"]], "cinder-backup", slowest=1)
    until(lambda: not lab.attempt("curl", "--noproxy", "*", cloud.urls["key-manager"]).returncode, "Barbican")
    yield
    for name in names:
        lab.control("kill", name)


@pytest.fixture(scope="module")
def glance_image(cloud):
    return cloud.boot_image()


def retyped(cloud, volume, kind=""):
    ends_as(cloud, volume, cloud.retype(volume, kind))
    assert_proved(last_move(cloud.lab))
    assert last_move(cloud.lab)["destination"] == cloud.image(volume)


def lives_on(cloud, server):
    """A hard reboot, a migration, a snapshot, a backup, a detach and a delete."""
    server.check()
    server.reboot_hard().migrate()
    server.check()
    volumes = list(server.volumes)
    for volume in volumes:
        snapshot = cloud.create("snapshot", volume_id=volume, force=True)
        cloud.delete("backup", cloud.create("backup", volume_id=volume, force=True))
        assert cloud.miscounted() == {}
        cloud.delete("snapshot", snapshot)
    assert cloud.poolshift("verify")["findings"] == []
    # The lab's guest has no driver to give up a disk.
    server.act("os-stop", state="SHUTOFF").detach(volumes[-1])
    server.remove()
    for volume in volumes:
        image = cloud.image(volume)
        cloud.await_state("volumev3", "volume", volume, "available")
        cloud.delete("volume", volume)
        assert not cloud.ceph.exists(image)
    assert cloud.miscounted() == {}


def encrypted_type(cloud, backend):
    kind = cloud.make_type(backend)
    cloud.call("volumev3", f"/types/{kind['id']}/encryption", {"encryption": {
        "provider": "luks", "cipher": "aes-xts-plain64", "key_size": 256, "control_location": "front-end"}})
    return kind["name"]


def test_a_boot_volume_stays_a_clone_of_its_image_and_an_encrypted_one_keeps_its_key(ceph, cloud, glance_image):
    def key():
        return cloud.call("volumev3", f"/volumes/{secret}/encryption")["encryption_key_id"]
    boot = cloud.create(size=1, volume_type="slow", imageRef=glance_image)
    secret = cloud.create(size=1, volume_type=encrypted_type(cloud, "slow"))
    server, before = Server(cloud, [boot, secret]).alive(), key()
    is_refused(cloud, secret, "fast", "POOLSHIFT_KEY_CHANGES")
    retyped(cloud, boot)
    assert ceph.parent(cloud.image(boot)) == f"images/{glance_image}"
    retyped(cloud, secret, encrypted_type(cloud, "fast"))
    moves = cloud.lab.poolshift("list")
    ends_as(cloud, secret, cloud.retype(secret, encrypted_type(cloud, "fast")))
    assert key() == before and cloud.lab.poolshift("list") == moves
    lives_on(cloud, server)


def test_a_stopped_and_a_suspended_server_are_not_started(lab, cloud):
    server = Server(cloud).alive()
    server.act("suspend", state="SUSPENDED")
    retyped(cloud, server.volumes[0])
    assert server.await_state("SUSPENDED").state() == "stopped"
    server.act("resume").check()
    server.act("os-stop", state="SHUTOFF")
    retyped(cloud, server.volumes[1])
    assert server.await_state("SHUTOFF").state() == "stopped"
    with armed(lab, "coordinator", "before-trash-source") as point:
        kind = cloud.retype(server.volumes[1])
        point.reached()
        server.earlier = server.console().rpartition("\n")[0] + "\n"
        server.log.write_text("")
        cloud.call("compute", f"/servers/{server.id}/action", {"os-start": None})
    ends_as(cloud, server.volumes[1], kind, server.await_state("ACTIVE"))
    lives_on(cloud, server)


def test_a_multi_attach_volume_moves_while_at_most_one_of_its_servers_runs(cloud):
    slow, fast = (cloud.make_type(backend, multiattach="<is> True")["name"] for backend in ("slow", "fast"))
    shared = cloud.create(size=1, volume_type="fast")
    retyped(cloud, shared, slow)
    server = Server(cloud, [cloud.boot_volume(), shared]).alive()
    blank = cloud.create(size=1, volume_type="slow")
    cloud.call("volumev3", f"/volumes/{blank}/action", {"os-set_bootable": {"bootable": True}})
    other = Server(cloud, [blank, shared], host="b")
    is_refused(cloud, shared, fast, "POOLSHIFT_SEVERAL_GUESTS")
    other.act("os-stop", state="SHUTOFF")
    retyped(cloud, shared, fast)
    assert other.connections()[1]["multiattach"] and other.mappings()[1] == cloud.image(shared)
    assert other.act("os-start").images()[1] == cloud.image(shared) and "<shareable/>" in other.xml()
    other.remove()
    until(lambda: len(cloud.ceph.watchers(cloud.image(shared))) == 1, "the other server to let go")
    lives_on(cloud, server)


def test_a_server_with_ephemeral_disks_moves_them_and_is_shelved_and_evacuated(lab, ceph, cloud, glance_image):
    def own_disks():
        return [f"{pool}/{one}" for pool in ("volumes", "volumes.hdd") for one in ceph.names(pool) if server.id in one]
    server = Server(cloud, [cloud.create(size=1, volume_type="slow")], glance_image).alive()
    disk, moved = f"{server.id}_disk", [f"volumes/{server.id}_disk", f"volumes/{server.id}_disk.eph0"]
    assert "--server" in lab.poolshift("move", f"volumes.hdd/{disk}", "--to", "volumes", status=1)["error"]["remedy"]
    pid, result = server.pid(), follow(cloud, "openstack.md", "Ephemeral disks", SERVER=server.id, POOL="volumes")
    assert result.returncode == 0, result.stdout + result.stderr
    assert own_disks() == server.images()[:2] == moved and server.pid() == pid
    assert ceph.parent(moved[0]) == f"images/{glance_image}"
    server.check()

    server.act("shelve", state="SHELVED")
    retyped(cloud, server.volumes[0])
    assert server.await_state("SHELVED").state() == "stopped"
    server.act("unshelve").check()

    server.act("os-stop", state="SHUTOFF")
    lab.control("kill", "nova-compute-a")
    [service] = cloud.call("compute", "/os-services?host=host-a")["services"]
    cloud.call("compute", f"/os-services/{service['id']}", {"forced_down": True}, "PUT")
    server.act("evacuate", {}, "SHUTOFF")
    until(lambda: server.await_state("SHUTOFF").host == "b", "Nova to record the new host")
    cloud.restart("nova-compute-a")
    until(lambda: "done" not in str([one["status"] for one in cloud.call("compute", "/os-migrations")["migrations"]]),
          "the old host to clean up", slowest=1)
    cloud.call("compute", f"/os-services/{service['id']}", {"forced_down": False}, "PUT")
    assert server.act("os-start").alive().images()[:2] == own_disks() == moved
    lives_on(cloud, server)
    assert own_disks() == []


def test_a_fenced_disk_is_not_taken_for_an_absent_one_and_a_rebuild_removes_a_moved_one(lab, ceph, cloud, glance_image):
    server = Server(cloud, [cloud.create(size=1, volume_type="slow")], glance_image).alive()
    server.act("os-stop", state="SHUTOFF")
    cloud.poolshift("move", "--server", server.id, "--to", "volumes")
    disk = f"volumes/{server.id}_disk"
    lab.run("rbd", "rename", disk, f"{disk}.poolshift-01-source")
    server.act("os-start", state="SHUTOFF")
    until(lambda: f"{server.id}_disk is in a cutover" in lab.log("nova-compute-a"), "Nova's error")
    assert not ceph.exists(f"volumes.hdd/{server.id}_disk")
    lab.run("rbd", "rename", f"{disk}.poolshift-01-source", disk)
    server.act("rebuild", {"imageRef": glance_image}, "SHUTOFF")
    assert not ceph.exists(disk) and server.images(persistent=True)[0] == f"volumes.hdd/{server.id}_disk"
    server.remove()


def test_the_move_of_a_deleted_servers_disks_ends_by_itself(lab, ceph, cloud, glance_image):
    server = Server(cloud, [cloud.create(size=1, volume_type="slow")], glance_image)
    for given, pool, code in ((server.id, "backups", "unlisted-pool"), (server.id, "fast", "no-such-pool"),
                              ("writer", "volumes", "bad-request")):
        assert cloud.poolshift("move", "--server", given, "--to", pool, status=None)["error"]["code"] == code
    lab.poolshift("fleet", "maintenance", "enter", "agent-a")
    batch = cloud.poolshift("move", "--server", server.id, "--to", "volumes", "--detach")["id"]
    await_hold(lab, batch, "maintenance")
    server.remove()
    lab.poolshift("fleet", "maintenance", "exit", "agent-a")
    until(lambda: lab.poolshift("show", batch)["state"] == "failed", "the end", slowest=1)
    assert {one["reason"]["code"] for one in lab.poolshift("show", batch)["entries"] if one["move"]} == {"source-gone"}
    assert not cloud.hand_overs() and "poolshift" not in str(ceph.names("volumes"))


def test_the_volumes_of_a_server_that_is_on_no_host_are_refused_as_cinder_refuses_them(cloud):
    server = Server(cloud)
    cloud.call("compute", f"/servers/{server.id}/action", {"shelve": None})
    cloud.await_state("compute", "server", server.id, "SHELVED_OFFLOADED")
    with pytest.raises(AssertionError, match="400"):
        cloud.retype(server.volumes[1])
    [report] = cloud.poolshift("retype", server.volumes[1], "--type", "fast", status=1)["volumes"]
    assert "Unshelve" in report["reason"]["remedy"]
    server.remove()
