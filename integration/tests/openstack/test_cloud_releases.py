"""The drivers on releases that they do not fit, and as deployment tools set them up."""
import subprocess
from contextlib import contextmanager

import pytest

from harness.lab import ROOT, until
from retypes import ends_as, filled, is_refused

QUIET = "import oslo_utils.netutils as net; net.get_my_ipv4 = lambda: '127.0.0.1'; "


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
    with on_another_release(lab, cloud, "cinder-volume",
                            "import cinder.volume.drivers.rbd as rbd; del rbd.RBDDriver.delete_rbd_image_qos_keys"):
        cloud.restart("cinder-volume")
        volume = filled(cloud)
        is_refused(cloud, volume, "fast", "POOLSHIFT_STOCK_DRIVER")
        assert "there is no cinder.volume.drivers.rbd" in faults(lab)["cinder:control@slow"]
        cloud.delete("volume", volume)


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
