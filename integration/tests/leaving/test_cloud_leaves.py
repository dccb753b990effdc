"""An OpenStack cloud leaves its cluster, as docs/leaving.md says. The lab is of no use afterwards."""
import re

from harness.ceph import MIB, Ceph
from harness.lab import AGENTS, COORDINATORS, until
from harness.manual import Page
from harness.openstack import COMPUTES, Cloud
from harness.server import Server


def settings_in(page, lab, title):
    """A block of the page, with the lab's files."""
    text = re.findall(rf"(?s)```\w+\n# {title}\b.*?\n(.*?)```", page.text)[0]
    files = lab.dir / "openstack/etc"
    return text.replace("/etc/ceph/second.conf", f"{files}/second.conf").replace(
        "/etc/ceph/ceph.conf", f"{files}/ceph.conf")


def prepare_second_cluster(lab):
    lab.control("second-cluster", "up")
    lab.reload()
    conf = lab.env["LAB_SECOND_CEPH_CONF"]
    lab.run("ceph", "-c", conf, "osd", "pool", "create", "images", "4")
    lab.run("rbd", "-c", conf, "pool", "init", "images")
    (lab.dir / "openstack/etc/second.conf").write_text(
        f"[global]\nmon host = {lab.env['LAB_SECOND_MON']}\nkeyring = {lab.dir}/second/cinder.keyring\n"
        "log file = /dev/null\n")
    return Ceph(conf)


def test_the_whole_story(lab, ceph):
    cloud = Cloud(lab, ceph, "poolshift")
    image = cloud.boot_image()
    boot, data, spare = (cloud.create(size=1, volume_type=kind, **more)
                         for kind, more in (("slow", {"imageRef": image}), ("fast", {}), ("fast", {})))
    ceph.fill(cloud.image(spare), 0, 8 * MIB)
    snapshots = [cloud.create("snapshot", volume_id=one) for one in (boot, spare)]
    ceph.fill(cloud.image(spare), 4 * MIB, 8 * MIB)
    kept = ceph.describe(cloud.image(spare))
    servers = [Server(cloud, [boot, data]), Server(cloud, [cloud.create(size=1, volume_type="slow")], image, "b"),
               Server(cloud, [cloud.create(size=1, volume_type="slow")], image)]
    for server in servers:
        server.alive()
    servers[2].act("os-stop", state="SHUTOFF")
    second = prepare_second_cluster(lab)

    page = Page(lab, "docs/leaving.md", {
        "ceph2": "second", "0e5cbf0e-7a52-4c0b-9d57-0d6c1c1f2a10": image, "--max-pause 2s": "--max-pause 60s",
        "9c1e0f5a-3d0b-4c7e-8a41-52f6d1b7c3aa": lab.env["LAB_SECOND_SECRET_UUID"],
        "457eb676-33da-42ec-9a8c-9293d545c337": lab.env["LAB_SECRET_UUID"],
        "--store old": "--store rbd", "old:rbd": "rbd:rbd"}, through=cloud.as_admin())
    cloud.configure(["glance-api"], settings_in(page, lab, "glance-api.conf"))
    cloud.configure(COMPUTES, nova := settings_in(page, lab, "nova.conf"))
    cinder = lab.dir / "openstack/etc/cinder-volume.extra"
    cinder.write_text(backends := settings_in(page, lab, "cinder.conf"))
    cloud.restart("cinder-volume")
    until(lambda: len(cloud.call("volumev3", "/scheduler-stats/get_pools")["pools"]) == 4, "the new back ends")
    until(lambda: "stock-driver" not in lab.attempt("poolshift", "drain", "ceph::", "--to", "second::", "--dry-run")
          .stdout, "the drivers to report")

    page.follow(1, 0)
    until(lambda: "new" in cloud.call("image", f"/v2/images/{image}")["stores"], "Glance's copy", 120, 1)
    page.follow(0, 0)
    cloud.ceph = second
    for server in servers[:2]:
        server.check()
    assert second.describe(cloud.image(spare)) == kept
    for clone in (cloud.image(boot), *(f"volumes.hdd/{server.id}_disk" for server in servers[1:])):
        assert second.parent(clone) == f"images/{image}"
    assert [cloud.volume(one)["volume_type"] for one in (boot, data)] == ["slow", "fast"] and not cloud.miscounted()
    page.follow(0, 0, 0, 1)

    cloud.configure(["glance-api"], settings_in(page, lab, "glance-api.conf").replace("rbd:rbd, ", ""))
    cloud.configure(COMPUTES, re.sub(r"(?m)^ephemeral_pools.*", "ephemeral_pools =", nova))
    cinder.write_text(backends.replace("= fast,slow,", "= "))
    cloud.restart("cinder-volume")
    (lab.dir / "etc/journal-pool").write_text("second::poolshift")
    (lab.dir / "etc/no-types").touch()
    with lab.reloaded(""):
        until(lambda: lab.attempt("poolshift", "safe-to-delete", "ceph::").returncode == 0, "the last reason", 120, 2)
    page.finish(0)
    (lab.dir / "etc/cluster-ceph.extra").write_text("removed = true\n")
    ceph.cluster.shutdown()
    for daemon in ("osd", "mgr", "mon"):
        lab.control("kill", daemon)
    lab.restart(*COORDINATORS, *AGENTS)
    lab.await_fleet()

    for server in servers[:2]:
        server.alive().reboot_hard().check()
    servers[2].act("os-start").alive().check()
    restored = cloud.create(size=1, snapshot_id=snapshots[1])
    assert second.digest(cloud.image(restored)) == kept["snapshots"][0][-1]
    new = Server(cloud, [restored], image, "b").alive()
    assert second.parent(f"volumes.hdd/{new.id}_disk") == f"images/{image}"
    new.check()
    assert lab.poolshift("verify")["status"] == "ok"
    assert lab.poolshift("list", "--image", f"volumes/volume-{spare}")["moves"][0]["state"] == "complete"
    assert [one["what"] for one in lab.poolshift("events", "--since", "1d")["events"]].count("drain") == 1
