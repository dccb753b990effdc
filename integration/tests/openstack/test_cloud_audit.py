"""An operator who has installed only the CLI, in a cloud that Cinder's own retype has damaged."""
import json

import pytest

from harness.lab import AGENTS, COORDINATORS, until
from harness.openstack import Cloud
from harness.server import Server
from retypes import follow

PURGING = "[backend_defaults]\nenable_deferred_deletion = true\ndeferred_deletion_purge_interval = 1\n"


@pytest.fixture(scope="module")
def stock(lab, ceph):
    cloud = Cloud(lab, ceph, "stock")
    (lab.dir / "openstack/faults/unfixed").touch()
    yield cloud
    (lab.dir / "openstack/faults/unfixed").unlink()


def damage(cloud, server, kind="fast"):
    """Returns the image that the guest still writes to."""
    volume, ceph = server.volumes[1], cloud.ceph
    old = cloud.image(volume)
    cloud.retype(volume, kind)
    assert cloud.settled(volume)["volume_type"] == kind
    assert old in server.images() and not ceph.exists(old)
    # Cinder tried to remove the image first, and librbd fails the guest's writes while it has the lock for that.
    server.excused = server.alive(20).count("ERR")
    assert server.lost_writes(ceph, cloud.image(volume)) > 0
    return old


def recover(cloud, server, old, findings, refresh="An ordinary volume"):
    values = dict(OLD=old, NEW=cloud.image(server.volumes[1]), SERVER=server.id, VOLUME=server.volumes[1],
                  HOST="host-a")

    def step(title, status=0):
        result = follow(cloud, "openstack-recovery.md", title, **values)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout
    with cloud.lab.killed(*COORDINATORS, *AGENTS):
        report = step("Am I affected\\?", 2)
        assert all(code in report for code in findings) and "enable_deferred_deletion" in report
        step("2. Rescue the good copy")
        assert server.reboot_hard().alive().lost_writes(cloud.ceph, old) == 0
        server.earlier = server.console().rpartition("\n")[0] + "\n"
        step("3. Put it where Cinder looks for it")
        server.log.write_text("")
        step(refresh)
        step("5. Start the server")
        server.await_state("ACTIVE").alive().check()
        assert "no findings" in step("Am I affected\\?")
    cloud.lab.await_fleet()


@pytest.mark.soak
def test_the_stock_drivers_leave_the_guest_behind_and_the_manual_saves_every_write(stock):
    server = Server(stock).alive()
    assert stock.poolshift("retype", server.volumes[1], "--type", "fast", status=1)["error"]["code"] == "stock-driver"
    recover(stock, server, damage(stock, server), ["trashed-image-in-use", "cinder-guest-elsewhere"])
    server.remove()


@pytest.mark.soak
def test_the_same_for_a_volume_with_a_clone_and_with_deferred_deletion(stock, ceph):
    server = Server(stock).alive()
    clone = stock.create(size=1, source_volid=server.volumes[1])
    digest = ceph.digest(stock.image(clone))
    with stock.cinder_with(PURGING):
        old = damage(stock, server)
    renamed = ceph.exists(old + ".deleted")
    recover(stock, server, old, ["renamed-image-in-use" if renamed else "trashed-image-in-use"])
    assert ceph.snapshots(stock.image(server.volumes[1])) == [] and ceph.digest(stock.image(clone)) == digest
    stock.delete("volume", clone)
    server.remove()


@pytest.mark.soak
def test_the_same_for_a_multi_attach_volume_which_stays_one(stock):
    slow, fast = (stock.make_type(backend, multiattach="<is> True")["name"] for backend in ("slow", "fast"))
    server = Server(stock, [stock.boot_volume(), stock.create(size=1, volume_type=slow)]).alive()
    recover(stock, server, damage(stock, server, fast), ["trashed-image-in-use"], "A multi-attach volume")
    assert server.connections()[1]["multiattach"] and "<shareable/>" in server.xml()
    server.remove()


def test_a_cloud_is_found_as_the_openstack_command_finds_it(lab, stock, tmp_path):
    def verify(*variables):
        result = lab.attempt("env", "no_proxy=127.0.0.1", f"OS_CLIENT_CONFIG_FILE={tmp_path}/clouds.yaml", *variables,
                             "poolshift", "verify", "--format", "json")
        assert password not in result.stdout + result.stderr
        report = json.loads(result.stdout)
        return "cinder" in report["checked"], [one["code"] for one in report["findings"]]
    password = stock.variables["OS_PASSWORD"]
    auth = dict(auth_url=stock.urls["identity"], username="admin", project_name="admin", user_domain_id="default",
                project_domain_id="default")
    (tmp_path / "clouds.yaml").write_text(json.dumps({"clouds": {"lab": {"auth": auth, "region_name": "RegionOne"}}}))
    until(lambda: verify() == (False, []), "the servers that were deleted to go")
    assert verify("OS_CLOUD=lab", f"OS_PASSWORD={password}") == (True, [])
    assert verify("OS_CLOUD=lab", "OS_PASSWORD=wrong") == (False, ["cinder-unknown"])
    assert verify("OS_CLOUD=absent") == (False, ["cinder-unknown"])
    assert verify("OS_CLOUD=lab", f"OS_PASSWORD={password}", "OS_REGION_NAME=Other") == (False, ["cinder-unknown"])
