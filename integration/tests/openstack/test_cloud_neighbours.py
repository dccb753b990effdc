"""What Nova and Cinder let others do during a move. They succeed or get a clear error, and no write is lost."""
from contextlib import contextmanager, nullcontext

import pytest

from harness.failpoints import armed
from harness.lab import until
from harness.server import Server
from retypes import ends_as, filled, last_move
from scene import assert_proved

soak = pytest.mark.soak


@pytest.fixture(scope="module")
def ephemeral(cloud):
    made = Server(cloud, [cloud.create(size=1, volume_type="slow")], cloud.boot_image()).alive()
    yield made
    made.remove()


def move_in_place(cloud, image):
    pool = image.partition("/")[0]
    data = "volumes" if cloud.ceph.data_pool(image) != "volumes" else "volumes.hdd"
    return cloud.lab.start_move(image, pool, "--data-pool", data, "--max-pause", "10m", "--behind-openstack")


def ask(server, action, arguments=None):
    """Does not wait."""
    server.cloud.call("compute", f"/servers/{server.id}/action", {action: arguments})


def last_error(server):
    def told():
        route = f"/servers/{server.id}/os-instance-actions"
        request = server.cloud.call("compute", route)["instanceActions"][0]["request_id"]
        action = server.cloud.call("compute", f"{route}/{request}", **{"X-OpenStack-Nova-API-Version": "2.84"})
        return "".join(one["details"] or "" for one in action["instanceAction"]["events"])
    return until(told, "Nova's error", slowest=1)


@contextmanager
def dead_host(server, point):
    """Afterwards the host returns, and its Nova clears up."""
    cloud, host = server.cloud, server.host
    route = f"/os-services?host=host-{host}&binary=nova-compute"
    [service] = cloud.call("compute", route)["services"]
    cloud.lab.control("kill", f"nova-compute-{host}")
    try:
        with server.host_down():
            point.release()
            cloud.call("compute", f"/os-services/{service['id']}", {"forced_down": True}, "PUT")
            yield
    finally:
        cloud.restart(f"nova-compute-{host}")
        until(lambda: "done" not in [one["status"] for one in cloud.call("compute", "/os-migrations")["migrations"]],
              "the old host to clean up", slowest=1)
        cloud.call("compute", f"/os-services/{service['id']}", {"forced_down": False}, "PUT")
        until(lambda: cloud.call("compute", route)["services"][0]["state"] == "up", "its first report", slowest=1)


def evacuate(server):
    host = server.host
    server.act("evacuate", {})
    until(lambda: server.await_state("ACTIVE").host != host, "Nova to record the new host", 20, 1)
    until(lambda: "BOOT" in server.log.read_text(errors="replace"), "the boot", server.patience)


@soak
@pytest.mark.parametrize("moment, switched, late", [
    ("before-copy-rest", False, False), ("before-commit", False, True), ("after-pivot", True, False)])
def test_a_server_is_evacuated_from_the_cutover_of_a_retype(lab, ceph, cloud, server, moment, switched, late):
    volume = server.volumes[1]
    old = cloud.volume(volume)["volume_type"]
    with lab.reloaded('patience = "3s"\n') if late else nullcontext(), armed(lab, "agent", moment) as point:
        new = cloud.retype(volume)
        point.reached()
        if server.state() == "running":
            server.alive()
        move = last_move(lab)["id"]
        with dead_host(server, point):
            if late:
                assert lab.wait(move)["state"] == "needs-attention"
            evacuate(server)
            ends_as(cloud, volume, new if switched else old, server)
    if switched:
        assert_proved(lab.wait(move))
    else:
        assert lab.wait(move)["state"] in ("failed", "cancelled")
        assert cloud.messages(volume)[0] in ("POOLSHIFT_SERVER_BUSY", "POOLSHIFT_CANCELLED")
    assert not ceph.leftovers(move)
    server.check()


@soak
@pytest.mark.parametrize("moment", ["before-copy-rest", "before-start-copy-by-name"])
def test_a_server_is_evacuated_from_the_cutover_of_a_move_in_place(lab, ceph, cloud, ephemeral, moment):
    disk, host = ephemeral.images()[0], ephemeral.host
    source = ceph.identity(disk)
    with armed(lab, "agent", moment) as point:
        move = move_in_place(cloud, disk)
        point.reached()
        if moment == "before-copy-rest":
            assert ceph.has_tombstone(disk) and ephemeral.alive()
        with dead_host(ephemeral, point):
            if moment == "before-start-copy-by-name":
                # A QEMU that was only cut off could still open the name.
                ask(ephemeral, "evacuate", {})
                assert ephemeral.await_state("ACTIVE").host == host
                assert f"poolshift recover {move}" in last_error(ephemeral)
                lab.poolshift("recover", move)
            evacuate(ephemeral)
            assert ceph.identity(disk) == source
            ephemeral.check()
    assert_proved(lab.wait(move))
    assert ceph.identity(disk) != source
    ephemeral.check()


@soak
@pytest.mark.parametrize("moment, switched", [("before-copy-rest", False), ("after-pivot", True)])
def test_a_server_is_evacuated_while_its_disks_change_pools(lab, ceph, cloud, ephemeral, moment, switched):
    before = ephemeral.images()[:2]
    pool = "volumes.hdd" if before[0].startswith("volumes/") else "volumes"
    with armed(lab, "agent", moment) as point:
        batch = cloud.poolshift("move", "--server", ephemeral.id, "--to", pool, "--detach")["id"]
        point.reached()
        with dead_host(ephemeral, point):
            evacuate(ephemeral)
            until(lambda: lab.poolshift("show", batch)["state"] != "running", "the batch to end", 120, 1)
    until(lambda: not cloud.hand_overs(), "the hand-overs to close", slowest=1)
    assert (ephemeral.images()[:2] != before) == switched
    ephemeral.check()


@pytest.mark.parametrize("moment", ["before-copy-final", pytest.param("after-end-cutover", marks=soak)])
def test_nothing_is_deleted_in_the_cutover_of_a_move_in_place(lab, ceph, cloud, moment):
    volume = filled(cloud)
    snapshot, image = cloud.create("snapshot", volume_id=volume), cloud.image(volume)
    before = ceph.digest(image), ceph.snapshots(image)
    with armed(lab, "coordinator", moment) as point:
        move = move_in_place(cloud, image)
        point.reached()
        for kind, name, how in (("snapshot", snapshot, ""), ("volume", volume, "?cascade=true")):
            cloud.call("volumev3", f"/{kind}s/{name}{how}", method="DELETE")
            assert cloud.await_state("volumev3", kind, name, "available", "error_deleting")["status"] == "available"
    assert_proved(lab.wait(move))
    assert (ceph.digest(image), ceph.snapshots(image)) == before
    cloud.delete("snapshot", snapshot)
    assert ceph.snapshots(image) == []
    cloud.delete("volume", volume)
    assert not ceph.exists(image) and cloud.miscounted() == {}


@soak
def test_a_volume_is_not_deleted_under_someone_elses_move(lab, ceph, cloud):
    volume = filled(cloud)
    image = cloud.image(volume)
    with armed(lab, "coordinator", "after-copy-head") as point:
        move = move_in_place(cloud, image)
        point.reached()
        cloud.call("volumev3", f"/volumes/{volume}", method="DELETE")
        assert cloud.await_state("volumev3", "volume", volume, "available", "error_deleting")["status"] == "available"
    assert_proved(lab.wait(move))
    cloud.delete("volume", volume)
    assert not ceph.exists(image) and not ceph.leftovers(move)


@soak
def test_a_resize_is_refused_during_the_copy_and_waits_for_the_cutover(lab, cloud, server):
    flavour = cloud.call("compute", "/flavors", {"flavor": {
        "name": f"larger-{server.id}", "ram": 192, "vcpus": 1, "disk": 0}})["flavor"]["id"]
    volume, pid = server.volumes[1], server.pid()
    with armed(lab, "agent", "before-check-copy") as late:
        with armed(lab, "coordinator", "after-copy-head") as early:
            kind = cloud.retype(volume)
            early.reached()
            ask(server, "resize", {"flavorRef": flavour})
            assert server.await_state("ACTIVE").pid() == pid and "is being retyped" in last_error(server)
        late.reached()
        ask(server, "resize", {"flavorRef": flavour})
        until(lambda: cloud.call("compute", f"/servers/{server.id}")["server"]["OS-EXT-STS:task_state"]
              == "resize_migrating", "the resize to reach the server's host")
        assert server.alive(30).pid() == pid
        server.earlier = server.console().rpartition("\n")[0] + "\n"
        server.log.write_text("")
    server.await_state("VERIFY_RESIZE")
    ask(server, "confirmResize")
    server.await_state("ACTIVE")
    ends_as(cloud, volume, kind, server)
    assert_proved(last_move(lab))


@soak
def test_a_suspension_waits_for_the_cutover_of_a_retype(lab, cloud, server):
    volume = server.volumes[1]
    with armed(lab, "agent", "before-check-copy") as point:
        kind = cloud.retype(volume)
        point.reached()
        ask(server, "suspend")
        assert "<mirror" in server.alive(50).xml()
    server.await_state("SUSPENDED")
    ends_as(cloud, volume, kind)
    assert_proved(last_move(lab))
    server.act("resume").check()


@soak
def test_a_suspension_and_a_cold_migration_are_refused_in_the_cutover_of_a_move_in_place(lab, cloud, server):
    pid = server.pid()
    with armed(lab, "agent", "before-check-copy") as point:
        move = move_in_place(cloud, cloud.image(server.volumes[1]))
        point.reached()
        for action in ("suspend", "migrate"):
            ask(server, action)
            assert server.await_state("ACTIVE").pid() == pid and "in a cutover of poolshift's" in last_error(server)
    assert_proved(lab.wait(move))
    server.reboot_hard().check()
