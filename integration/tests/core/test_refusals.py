"""What cannot be moved safely is refused in planning, with its reason and the way out."""
import subprocess

import libvirt
import pytest
import rados

from harness.ceph import MIB
from harness.guest import disk_xml
from harness.lab import until
from scene import assert_proved, fast, gaps


def test_a_dry_run_prints_the_plan_and_changes_nothing(lab, ceph, image, defined):
    ceph.snapshot(image, "one")
    defined.start_paused()
    jobs = lab.poolshift("list")
    plan = lab.poolshift("move", image, "--to", "volumes", "--dry-run")
    assert (plan["host"], plan["domain"], plan["method"]) == ("agent-a", defined.name, "precopy")
    assert plan["bytes_to_copy"] == plan["space_needed"] == 8 * MIB < plan["space_free"]
    assert plan["reason"] and "timestamps" in plan["notes"][0]
    assert f"{defined.name} on agent-a" in lab.run("poolshift", "move", image, "--to", "volumes", "--dry-run")
    assert lab.poolshift("list") == jobs and ceph.snapshots(image) == [("one", 256 * MIB, False)]


def test_an_image_open_in_two_guests(lab, guests, image, refused):
    for host in "ab":
        guest = guests(disk_xml(lab, image, driver="cache='none'", extra="<shareable/>"))
        guest.host = host
        guest.define().start_paused()
    refused("several-guests")


def test_a_watcher_that_no_agent_accounts_for(ceph, image, refused):
    with ceph.open(image):
        assert ceph.watchers(image)[0] in refused("unaccounted-watcher")


@pytest.mark.soak
def test_the_watch_of_a_dead_client_is_waited_out(lab, ceph, image):
    client = subprocess.Popen(["rbd", "watch", image], env=lab.env, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    until(lambda: ceph.watchers(image), "the client to watch")
    client.kill()
    client.wait()
    assert_proved(lab.poolshift("move", image, "--to", "volumes"))


def test_a_host_that_is_gone_can_be_removed_and_is_unknown_until_it_reports(lab, image):
    assert "online" in lab.poolshift("fleet", "remove", "agent-b", status=1)["error"]["message"]
    with lab.killed("agent-b"):
        until(lambda: not lab.members()["agent-b"]["online"], "it to be offline")
        assert "unknown from now on" in lab.attempt("poolshift", "fleet", "remove", "agent-b").stderr
        assert "agent-b" in lab.poolshift("move", image, "--to", "volumes", "--dry-run")["notes"][-1]
        job = lab.poolshift("move", image, "--to", "volumes")
        assert_proved(job)
        assert "agent-b" in gaps(job)["removed-hosts"]
        assert "agent-b" in gaps(lab.poolshift("verify", fast(image)))["removed-hosts"]
        assert "agent-b" in lab.run("poolshift", "show", job["id"])
        reasons = lab.poolshift("safe-to-delete", "volumes.hdd", status=None)["reasons"]
        assert [one["code"] for one in reasons if one["subject"] == "agent-b"] == ["unknown"]
        assert "agent-b" in lab.run("poolshift", "verify", fast(image))
    until(lambda: "agent-b was removed from the fleet" in lab.log("agent-b"), "it to be refused")
    assert "agent-b" not in lab.members()
    with lab.killed("libvirtd-b"):
        lab.rejoin("agent-b")
        lab.await_fleet()
        error = lab.poolshift("move", fast(image), "--to", "volumes.hdd", status=1)["error"]
        assert error["code"] == "host-unreachable" and "agent-b" in error["message"]
    assert "removed-hosts" not in gaps(lab.poolshift("verify", fast(image)))


def test_a_disk_with_another_block_job(defined, refused, tmp_path):
    defined.start_paused().domain().blockCopy(
        "vda", f"<disk type='file'><source file='{tmp_path}/copy'/></disk>",
        flags=libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB)
    refused("block-job")


def test_an_image_in_a_backing_chain(lab, guests, image, refused):
    below = f"<backingStore type='network'><format type='raw'/><source protocol='rbd' name='{image}'/></backingStore>"
    guests(disk_xml(lab, image + "-top", extra=below).replace("type='raw' discard", "type='qcow2' discard")).define()
    refused("backing-chain")


def test_a_slice_under_a_running_guest(lab, guests, image, refused):
    disk = disk_xml(lab, image).replace(
        "</source>", f"<slices><slice type='storage' offset='{MIB}' size='{MIB}'/></slices></source>")
    guests(disk).define().start_paused()
    assert "slice" in refused("unsupported-disk")


def test_a_running_guest_that_has_another_image_of_that_name_open(lab, ceph, image, defined, refused):
    defined.start_paused()
    lab.run("rbd", "rename", image, image + "-open")
    ceph.create(image)
    refused("no-watcher")


def test_image_meta_with_a_nul_byte(ceph, image, refused):
    with ceph.open(image) as opened, ceph.pool("volumes.hdd") as pool, rados.WriteOpCtx() as operation:
        pool.set_omap(operation, ("metadata_key",), (b"a\0b",))
        pool.operate_write_op(operation, f"rbd_header.{opened.id()}")
    assert "'key'" in refused("binary-image-meta")


def test_an_image_in_a_group(lab, image, refused):
    lab.run("rbd", "group", "create", image)
    lab.run("rbd", "group", "image", "add", image, image)
    refused("image-in-group")


def test_a_mirrored_or_journaled_image(lab, image, refused):
    lab.run("rbd", "mirror", "pool", "enable", "volumes.hdd", "image")
    lab.run("rbd", "mirror", "image", "enable", image, "snapshot")
    refused("image-mirrored")
    lab.run("rbd", "mirror", "image", "disable", image)
    lab.run("rbd", "mirror", "pool", "disable", "volumes.hdd")
    lab.run("rbd", "feature", "enable", image, "journaling")
    refused("image-journaled")


def test_an_image_in_an_rbd_migration(lab, image, refused):
    lab.run("rbd", "migration", "prepare", image, image + "-next")
    refused("image-migrating", source=image + "-next")
    lab.run("rbd", "migration", "abort", image + "-next")


def test_a_domain_snapshot_that_names_the_image(defined, refused):
    domain = defined.domain()
    domain.snapshotCreateXML(
        "<domainsnapshot><name>old</name><state>shutoff</state><creationTime>1</creationTime>"
        f"{domain.XMLDesc()}</domainsnapshot>",
        libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_REDEFINE)
    refused("domain-snapshot")


def test_a_disk_of_a_nova_domain(lab, guests, image, refused):
    metadata = "<metadata><nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'/></metadata>"
    guests(disk_xml(lab, image), extra=metadata).define()
    refused("nova-domain")


def test_a_definition_that_may_mean_another_cluster_or_names_the_destination(lab, guests, image, refused):
    guest = guests(disk_xml(lab, image, inside="<host name='127.9.9.9'/>")).define()
    refused("unknown-cluster")
    guest.remove()
    guests(disk_xml(lab, fast(image))).define()
    refused("destination-named")


def test_a_destination_without_room(ceph, refused):
    with ceph.quota("volumes", 4 * MIB):
        assert "8.0 MiB" in refused("no-space")
