"""Each broken state is built for real, found by `verify`, and mended or refused by `repair`."""
import os
import signal

import libvirt
import pytest

from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from scene import fast
from situations import pivot_behind_libvirt

FIELDS = {"code", "severity", "image", "host", "domain", "message", "evidence", "remedy"}


def direct(lab):
    return ["--connect", lab.env["LAB_HOST_A"], "--connect", lab.env["LAB_HOST_B"]]


def unsafe_retype(lab, scene):
    """What Cinder did: copy under the running guest, trash the source, and tell nobody."""
    lab.run("rbd", "cp", "--no-progress", scene.image, scene.destination)
    lab.run("rbd", "trash", "mv", scene.image)
    scene.guest.alive()


def refused(lab, *filter):
    repairs = lab.poolshift("repair", *filter, "--yes", status=1)["repairs"]
    assert {repair["outcome"] for repair in repairs} == {"refused"}
    assert all(repair["note"] and not repair["steps"] for repair in repairs)
    return repairs


@pytest.mark.parametrize("without_coordinator", [pytest.param(False, marks=pytest.mark.soak), True])
def test_an_unsafe_retype_is_found_and_repaired_with_every_write(lab, ceph, scene, without_coordinator):
    how = direct(lab) if without_coordinator else []
    unsafe_retype(lab, scene)
    assert scene.guest.lost_writes(ceph, scene.destination) > 0
    if without_coordinator:
        # The worst of the usual remedies: the next start would be on the stale copy.
        scene.guest.define(xml=scene.guest.xml(persistent=True).replace(scene.image, scene.destination))

    report = lab.poolshift("verify", scene.destination, *how, status=2)
    finding = report["findings"][0]
    assert report["status"] == "critical" and set(finding) == FIELDS
    assert finding["code"] == "trashed-image-in-use"
    assert (finding["image"], finding["domain"]) == (scene.image, scene.guest.name)
    assert f"trashed image is the good copy; {scene.destination} is stale" in finding["message"]
    assert "Purging the trash, repointing the XML" in finding["remedy"] and len(finding["evidence"]) == 2

    assert "Nothing was changed" in lab.attempt("poolshift", "repair", scene.image, *how).stdout
    assert not ceph.exists(scene.image)
    repairs = lab.poolshift("repair", scene.image, *how, "--yes")["repairs"]
    assert f"poolshift move {scene.image} --to {scene.other}" in repairs[0]["note"]
    assert [name for name in ceph.names(scene.other) if name.startswith(scene.name + ".stale-")]
    assert lab.poolshift("verify", scene.image, *how)["status"] == "ok"
    scene.guest.check_on(ceph, scene.image)
    scene.start()
    scene.finish()
    if without_coordinator:
        scene.guest.reboot_hard().check_on(ceph, scene.image)


def test_repair_refuses_when_both_copies_are_in_use_or_neither_is(lab, ceph, guests, image, defined):
    defined.start_paused()
    lab.run("rbd", "cp", "--no-progress", image, fast(image))
    lab.run("rbd", "trash", "mv", image)
    other = guests(disk_xml(lab, fast(image))).define().start_paused()
    assert len(refused(lab, image)[0]["finding"]["evidence"]) == 2
    other.remove()
    defined.domain().destroy()
    assert refused(lab, image)[0]["finding"]["code"] == "missing-image"
    assert ceph.exists(fast(image)) and not ceph.exists(image)


def test_a_stale_persistent_xml_is_mended_and_a_deliberate_one_is_not(lab, ceph, scene, image):
    right = scene.guest.xml(persistent=True)
    scene.guest.define(xml=right.replace(scene.image, image))
    assert refused(lab, scene.image)[0]["finding"]["code"] == "xml-mismatch"
    scene.guest.define(xml=right.replace(scene.image, scene.destination))
    assert lab.poolshift("repair", "--domain", scene.guest.name, "--yes")["repairs"][0]["outcome"] == "done"
    assert scene.guest.xml(persistent=True) == right
    scene.guest.check_on(ceph, scene.image)


def test_a_definition_and_a_save_image_on_a_retired_image_are_repointed(lab, ceph, scene):
    scene.guest.domain().managedSave()
    domain, old = scene.guest.domain(), scene.image
    definition, saved = scene.guest.xml(), domain.managedSaveGetXMLDesc()
    lab.wait(scene.start())
    scene.guest.define(xml=definition)
    domain.managedSaveDefineXML(saved)
    findings = lab.poolshift("verify", old, status=2)["findings"]
    assert [finding["code"] for finding in findings] == ["retired-image"] * 2
    assert "managed save image" in findings[1]["message"]
    lab.poolshift("repair", old, "--yes")
    scene.finish(running=False)


def test_an_xml_that_names_an_image_which_qemu_has_left_and_an_abandoned_job(lab, ceph, image, defined):
    ceph.create(fast(image))
    defined.start_paused().domain().blockCopy(
        "vda", disk_xml(lab, fast(image)),
        flags=libvirt.VIR_DOMAIN_BLOCK_COPY_REUSE_EXT | libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB)
    until(lambda: "ready='yes'" in defined.xml(), "the copy to be ready")
    assert set(lab.findings(image)) == {"abandoned-block-job"}
    pivot_behind_libvirt(defined)
    assert fast(image) in lab.findings(image)["image-not-open"]["message"]


@pytest.mark.soak
def test_a_guest_without_a_watcher_and_a_stale_lock(lab, ceph, image, defined):
    defined.start()
    [guest] = ceph.watchers(image)
    os.kill(defined.pid(), signal.SIGSTOP)
    lab.run("ceph", "osd", "blocklist", "add", guest)
    until(lambda: not ceph.watchers(image), "the watch to go")
    assert lab.findings(image)["no-watcher"]["severity"] == "critical"
    with ceph.open(image):
        assert set(lab.findings(image)) == {"stale-lock"}
    os.kill(defined.pid(), signal.SIGKILL)
    until(lambda: defined.state() == "stopped", "libvirt to notice")


def test_a_watcher_without_a_guest_in_all_three_formats(lab, ceph, image):
    with ceph.open(image):
        [watcher] = ceph.watchers(image)
        table = lab.attempt("poolshift", "verify", image)
        line = lab.attempt("poolshift", "verify", image, "--format", "plugin")
    assert (table.returncode, line.returncode) == (1, 1)
    assert f"WARNING   stray-watcher  {image}" in table.stdout and watcher in table.stdout
    assert line.stdout.startswith("POOLSHIFT WARNING: 1 warning") and line.stdout.count("\n") == 1
    assert "| findings=1 " in line.stdout


@pytest.mark.parametrize("extra, codes", [("", {"two-writers"}), ("<shareable/>", set())])
def test_two_writers(lab, guests, image, extra, codes):
    for host in "ab":
        guest = guests(disk_xml(lab, image, driver="cache='none'", extra=extra))
        guest.host = host
        guest.define().start_paused()
    assert set(lab.findings(image)) == codes


def test_monitors_that_are_gone_and_a_disk_that_is_not_persistent(lab, ceph, guests, image):
    host, port = lab.env["LAB_MON"].split(":")
    some = guests(disk_xml(lab, image, inside=f"<host name='{host}' port='{port}'/><host name='127.0.0.9'/>")).define()
    every = guests(disk_xml(lab, image, inside=f"<host name='{host}' port='1'/>")).define()
    strange = guests(disk_xml(lab, image, inside="<host name='127.0.0.9'/>")).define("b")
    assert lab.findings("--domain", some.name)["stale-monitors"]["severity"] == "warning"
    assert lab.findings("--domain", every.name)["stale-monitors"]["severity"] == "critical"
    assert lab.findings("--host", "agent-b")["unknown-cluster"]["domain"] == strange.name
    strange.remove()
    some.start_paused().domain().attachDevice(disk_xml(lab, ceph.create(fast(image)), "vdb"))
    assert lab.findings("--pool", "volumes", "--domain", some.name)["not-persistent"]["image"] == fast(image)


def test_a_host_without_the_guard(lab):
    hook = lab.dir / "host-b/etc/hooks/qemu.d/poolshift-guard"
    hook.chmod(0o644)
    try:
        assert lab.poolshift("verify", "--host", "agent-b", status=1)["findings"][0]["code"] == "no-guard"
    finally:
        hook.chmod(0o755)


def test_what_could_not_be_asked_is_never_ok(lab, ceph, image, name, tmp_path):
    with lab.killed("libvirtd-b"):
        for how in ([], direct(lab)):
            [finding] = lab.poolshift("verify", image, *how, status=3)["findings"]
            assert finding["code"] == "host-unreachable"
    assert "no image" in lab.poolshift("verify", "volumes/mistyped", status=3)["findings"][0]["message"]

    keyring = tmp_path / "keyring"
    keyring.write_text(lab.run("ceph", "auth", "get-or-create", f"client.{name}", "mon", "profile rbd", "osd",
                               "profile rbd-read-only pool=volumes.hdd, allow r pool=poolshift"))
    (tmp_path / "poolshift.toml").write_text(f'[clusters.ceph]\nuser = "{name}"\nkeyring = "{keyring}"\n')
    # This user can neither write nor lock, so the audit does not either.
    [finding] = lab.poolshift("verify", image, *direct(lab), "--config", tmp_path, status=3)["findings"]
    assert finding["code"] == "pool-unreachable" and "volumes " in finding["message"]


def test_a_direct_audit_needs_only_ceph_conf(lab, image):
    with lab.killed("agent-a", "agent-b"):
        assert lab.run("env", "-u", "POOLSHIFT_CONF", "poolshift", "verify", image, *direct(lab)).startswith("OK")


@pytest.mark.parametrize("role, point, method", [
    ("coordinator", "after-copy-head", "precopy"), ("agent", "after-start-copy", "precopy"),
    ("agent", "before-check-copy", "mirror"), ("coordinator", "before-trash-source", "precopy")])
def test_a_move_in_progress_is_no_alarm(lab, scene, role, point, method):
    with armed(lab, role, point) as held:
        scene.start("--method", method)
        held.reached()
        for how in ([], direct(lab)):
            findings = lab.poolshift("verify", *how, status=None)["findings"]
            assert [one for one in findings if scene.name in str(one) or scene.move in str(one)] == []
    scene.finish()


def test_the_coordinator_audits_on_a_schedule_and_keeps_the_result(lab, ceph, image):
    def latest():
        return [one["image"] for one in lab.poolshift("verify", "--latest", status=None)["findings"]]

    with ceph.open(image), lab.reloaded('verify_every = "1h"\n'):
        until(lambda: image in latest(), "the scheduled audit")
    assert image in latest()
