"""The drivers on releases that they do not fit, and as deployment tools set them up."""
import subprocess
from contextlib import contextmanager

import pytest

from harness.lab import ROOT, until
from retypes import PURGING, ends_as, filled, is_refused

QUIET = "import oslo_utils.netutils as net; net.get_my_ipv4 = lambda: '127.0.0.1'; "
UNFIT_CINDER = "import cinder.volume.drivers.rbd as rbd; del rbd.RBDDriver.delete_rbd_image_qos_keys"


@contextmanager
def on_another_release(lab, cloud, service, change):
    release = lab.dir / f"openstack/faults/{service.partition('-')[0]}-release"
    release.write_text(change)
    try:
        yield
    finally:
        release.unlink()
        cloud.restart(service)
        until(lambda: not faults(lab), "the driver to fit again", slowest=1)


def faults(lab):
    return {one["member"]: one["detail"] for one in lab.poolshift("doctor", status=None)["checks"]
            if one["check"] == "driver"}


def test_a_cinder_that_does_not_fit_serves_volumes_and_refuses_retypes(lab, cloud):
    with on_another_release(lab, cloud, "cinder-volume", UNFIT_CINDER):
        cloud.restart("cinder-volume")
        volume = filled(cloud)
        is_refused(cloud, volume, "fast", "POOLSHIFT_STOCK_DRIVER")
        assert "there is no cinder.volume.drivers.rbd" in faults(lab)["cinder:control@slow"]
        cloud.delete("volume", volume)


@pytest.mark.soak
def test_a_cinder_that_does_not_fit_keeps_retired_sources_and_the_snapshots_of_a_moving_volume(lab, ceph, cloud):
    deleted, moved = filled(cloud), filled(cloud)
    source, snapshot = cloud.image(moved), cloud.create("snapshot", volume_id=moved)
    ends_as(cloud, moved, cloud.retype(moved))
    # As at level 2, Ceph would let anyone purge it.
    [retired] = ceph.trash(*source.split("/"))
    lab.run("rbd", "trash", "restore", f"volumes.hdd/{retired['id']}")
    lab.run("rbd", "snap", "purge", f"volumes.hdd/{retired['name']}")
    lab.run("rbd", "trash", "move", f"volumes.hdd/{retired['name']}")

    def set_migration(status):
        cloud.call("volumev3", f"/volumes/{moved}/action", {"os-reset_status": {"migration_status": status}})
    with on_another_release(lab, cloud, "cinder-volume", UNFIT_CINDER), cloud.cinder_with(PURGING):
        cloud.delete("volume", deleted)
        until(lambda: not ceph.trash("volumes.hdd", f"volume-{deleted}"), "Cinder's purge")
        set_migration("migrating")
        cloud.call("volumev3", f"/snapshots/{snapshot}", method="DELETE")
        cloud.await_state("volumev3", "snapshot", snapshot, "available")
        set_migration("success")
    assert ceph.trash(*source.split("/")) and len(ceph.snapshots(cloud.image(moved))) == 1


def test_a_nova_that_does_not_fit_stops_only_if_it_could_miss_a_moved_disk(lab, cloud, server):
    volume, service = server.volumes[1], f"nova-compute-{server.host}"
    extra = lab.dir / f"openstack/etc/{service}.extra"
    with on_another_release(lab, cloud, service,
                            "import nova.version as v; v.version_info.version_string = lambda: '99.0.0'"):
        lab.control("kill", service)
        lab.control("start", service)
        until(lambda: "would not find the ephemeral disks in volumes" in lab.log(service), "it to stop", 120)
        extra.write_text("[poolshift]\nephemeral_pools =\n")
        cloud.use("poolshift")
        extra.unlink()
        assert "do not fit nova 99.0.0" in until(lambda: faults(lab).get(f"nova:host-{server.host}"), "the doctor")
        is_refused(cloud, volume, cloud.other_type(volume), "POOLSHIFT_STOCK_DRIVER")
        server.reboot_hard().check()
    cloud.use("poolshift")


@pytest.mark.soak
def test_the_credentials_may_be_in_another_section_as_with_openstack_ansible(lab, cloud, server):
    service = f"nova-compute-{server.host}"
    extra = lab.dir / f"openstack/etc/{service}.extra"
    extra.write_text("[cinder]\nauth_type =\nauth_section = service_user\n")
    try:
        cloud.use("poolshift")
        ends_as(cloud, server.volumes[1], cloud.retype(server.volumes[1]), server)
    finally:
        extra.unlink()
        cloud.use("poolshift")


@pytest.mark.parametrize("source", ["folder", pytest.param("git", marks=pytest.mark.soak)])
def test_nova_finds_the_driver_that_pip_has_put_beside_it(lab, tmp_path, source):
    """Nova is the system's own, as from an RPM, and comes first on the path."""
    where = ROOT / "agents/openstack" if source == "folder" else f"git+file://{ROOT}#subdirectory=agents/openstack"
    lab.run("/usr/bin/python3", "-m", "venv", "--system-site-packages", "--without-pip", tmp_path)
    python = tmp_path / "bin/python"
    lab.run(python, "-m", "pip", "install", "--no-index", "--no-build-isolation", "--no-deps", where)
    found = subprocess.check_output(
        [python, "-c", QUIET + "import nova.objects; nova.objects.register_all(); from oslo_utils import importutils; "
         "import inspect; print(inspect.getfile(importutils.import_class('nova.virt.poolshift.PoolshiftDriver')))"],
        env={"EVENTLET_NO_GREENDNS": "yes"}, cwd="/", text=True)
    assert found.startswith(str(tmp_path)) and found.endswith("nova_driver.py\n")
