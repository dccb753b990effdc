"""Guests and disks as operators have them."""
import libvirt
import pytest

from harness.ceph import GIB, MIB
from harness.guest import WRITTEN, auth_xml, disk_xml
from scene import assert_proved, fast

PASSPHRASE = "not a secret"


def move(lab, image, *options):
    job = lab.poolshift("move", image, "--to", "volumes", *options)
    assert_proved(job)
    return job


def test_a_shut_off_guest_on_two_hosts_keeps_what_differs_between_them(lab, ceph, image, defined):
    defined.define("b", defined.definition.replace("cache='writeback'", "cache='none'").replace("128", "192"))
    before = {host: defined.xml(host=host) for host in "ab"}
    digest = ceph.digest(image)
    assert move(lab, image)["pause_ms"] == 0
    assert {host: defined.xml(host=host) for host in "ab"} == {
        host: xml.replace(image, fast(image)) for host, xml in before.items()}
    assert ceph.digest(fast(image)) == digest
    defined.start().check_on(ceph, fast(image))


def test_a_paused_guest_stays_paused(lab, scene):
    scene.guest.domain().suspend()
    assert_proved(lab.wait(scene.start()))
    assert scene.guest.state() == "paused"
    scene.guest.domain().resume()
    scene.finish()


def test_a_managed_saved_guest_is_restored_on_the_destination(lab, scene):
    boots = scene.guest.count("BOOT")
    scene.guest.domain().managedSave()
    scene.start()
    scene.finish(running=False)
    assert scene.guest.count("BOOT") == boots


def test_a_running_guest_keeps_the_differences_of_its_persistent_xml(lab, scene):
    """A different list of monitors is what makes libvirt skip the persistent XML in a pivot."""
    guest, original = scene.guest, scene.guest.xml(persistent=True)
    edited = original.replace("</source>", "<host name='127.0.0.1' port='1'/></source>")
    guest.define(xml=edited.replace("cache='writeback'", "cache='none'")).define("b", original)
    for method in ("precopy", "mirror"):
        before = [guest.xml(persistent=True), guest.xml(host="b")]
        expected = [xml.replace(scene.image, scene.destination) for xml in before]
        scene.start("--method", method)
        scene.finish()
        assert [guest.xml(persistent=True), guest.xml(host="b")] == expected
        assert "cache='writeback'" in guest.xml()
    guest.domain("b").undefine()
    guest.define(xml=original)


@pytest.mark.soak
def test_a_transient_guest_with_virtio_blk_and_scsi_disks_in_every_cache_mode(lab, ceph, guests, name):
    modes = dict(vda="none", vdb="writethrough", vdc="writeback", sda="directsync", sdb="unsafe")
    images = [ceph.create(f"volumes.hdd/{name}-{target}", WRITTEN) for target in modes]
    guest = guests("".join(disk_xml(lab, image, target, driver=f"cache='{modes[target]}'")
                           for image, target in zip(images, modes)), arguments="disks=5")
    guest.connection().createXML(guest.definition)
    guest.alive()
    # All at once: the agent takes one cutover of a guest at a time.
    for one in [lab.start_move(image, "volumes", "--max-pause", "10s") for image in images]:
        assert_proved(lab.wait(one))
    assert guest.images() == [fast(image) for image in images]
    assert not guest.domain().isPersistent()
    guest.alive().domain().suspend()
    assert [guest.lost_writes(ceph, fast(image)) for image in images] == [0] * len(images)


@pytest.mark.soak
def test_a_read_only_disk(lab, ceph, guests, image):
    ceph.fill(image, 0, 4096)
    digest = ceph.digest(image)
    guest = guests(disk_xml(lab, image, extra="<readonly/>"), arguments="reader=1").define().start()
    assert move(lab, image)["method"] == "mirror"
    assert guest.images() == guest.images(persistent=True) == [fast(image)]
    assert "<readonly/>" in guest.xml() and ceph.digest(fast(image)) == digest
    assert len({(kind, content) for kind, _, content in guest.alive().reports()}) == 1


@pytest.mark.soak
def test_a_shareable_disk_in_one_guest(lab, ceph, guests, image):
    guest = guests(disk_xml(lab, image, driver="cache='none'", extra="<shareable/>")).define().start()
    assert move(lab, image)["method"] == "mirror"
    guest.check_on(ceph, fast(image))
    assert "<shareable/>" in guest.xml()


def qemu_img(lab, command, *words):
    lab.run("qemu-img", command, "--object", f"secret,id=key,data={PASSPHRASE}", *words)


@pytest.mark.soak
def test_a_luks_disk_is_never_written_as_plaintext(lab, ceph, guests, name, tmp_path):
    image, conf = f"volumes.hdd/{name}", lab.env["CEPH_CONF"]
    qemu_img(lab, "create", "-f", "luks", "-o", "key-secret=key,iter-time=10", f"rbd:{image}:conf={conf}", "256M")
    secret = libvirt.open(lab.env["LAB_HOST_A"]).secretDefineXML("<secret ephemeral='no' private='yes'/>")
    secret.setValue(PASSPHRASE.encode())
    encryption = f"<encryption format='luks'><secret type='passphrase' uuid='{secret.UUIDString()}'/></encryption>"
    guest = guests(disk_xml(lab, image, extra=encryption)).define().start()

    assert move(lab, image)["method"] == "mirror"
    assert ceph.allocated(fast(image)) < WRITTEN + 16 * MIB
    assert guest.images() == guest.images(persistent=True) == [fast(image)]
    assert "<encryption format='luks'" in guest.xml() and "<encryption format='luks'" in guest.xml(persistent=True)
    guest.reboot_hard().domain().destroy()
    stored = ceph.read(fast(image), 0, WRITTEN)
    assert stored.startswith(b"LUKS")
    assert not any(number.to_bytes(8, "little") * 4 in stored for _, number, _ in guest.reports()[1::10] if number)
    plain = ceph.create(f"volumes/{name}-plain", 256 * MIB)
    qemu_img(lab, "convert", "-n", "--image-opts",
             f"driver=luks,key-secret=key,file.driver=rbd,file.pool=volumes,file.image={name},file.conf={conf}",
             f"rbd:{plain}:conf={conf}")
    assert guest.lost_writes(ceph, plain) == 0


def shapes(lab):
    host, port = lab.env["LAB_MON"].split(":")
    monitor, config = f"<host name='{host}' port='{port}'/>", f"<config file='{lab.env['CEPH_CONF']}'/>"
    auth = auth_xml("cinder", f"uuid='{lab.env['LAB_SECRET_UUID']}'")
    return {"auth-inside": dict(inside=monitor + auth, beside=""),
            "secret-by-usage": dict(beside=auth_xml("cinder", "usage='ceph cinder'")),
            "config-without-hosts": dict(inside=config, beside=""),
            "host-name": dict(inside=f"<host name='localhost' port='{port}'/>"),
            "ipv6-and-no-port": dict(inside=f"{monitor}<host name='::1' port='{port}'/><host name='{host}'/>"),
            "other-serial": dict(extra="<serial>not-the-image</serial>")}


@pytest.mark.parametrize("shape", ["auth-inside", "secret-by-usage", "config-without-hosts", "host-name",
                                   "ipv6-and-no-port", "other-serial"])
def test_every_xml_shape(lab, ceph, guests, image, shape):
    guest = guests(disk_xml(lab, image, **shapes(lab)[shape])).define().start_paused()
    before, digest = guest.xml(persistent=True), ceph.digest(image)
    assert move(lab, image)["host"] == "agent-a"
    assert guest.xml(persistent=True) == before.replace(image, fast(image))
    assert guest.images() == [fast(image)] and ceph.digest(fast(image)) == digest


def test_a_name_with_xml_and_shell_characters_stays_text(lab, ceph, guests, name):
    image = ceph.create(f"volumes.hdd/{name} <a>&\"$(b)\" é")
    guest = guests(disk_xml(lab, image.replace("&", "&amp;").replace("<", "&lt;"))).define().start_paused()
    assert move(lab, image)["destination"] == fast(image)
    assert guest.images() == guest.images(persistent=True) == [fast(image)]


def test_a_disk_that_shows_a_snapshot_moves_once_its_guest_is_off(lab, ceph, guests, image):
    ceph.snapshot(image, "shown")
    inside = shapes(lab)["auth-inside"]["inside"] + "<snapshot name='shown'/>"
    guest = guests(disk_xml(lab, image, inside=inside, beside="", extra="<readonly/>")).define().start_paused()
    assert lab.poolshift("move", image, "--to", "volumes", status=1)["error"]["code"] == "unsupported-disk"
    guest.domain().destroy()
    move(lab, image)
    assert guest.start_paused().images() == [fast(image)] and "<snapshot name='shown'/>" in guest.xml()


@pytest.mark.parametrize("flaw", ["no object map", pytest.param("invalid fast-diff", marks=pytest.mark.soak)])
def test_an_image_without_valid_fast_diff(lab, ceph, image, defined, flaw):
    ceph.snapshot(image, "before")
    lab.run("rbd", "feature", "disable", image, "object-map")
    if flaw == "invalid fast-diff":
        lab.run("rbd", "feature", "enable", image, "object-map", "fast-diff")
    before = ceph.describe(image, start=WRITTEN)
    defined.start()
    assert move(lab, image, "--verify", "full")["method"] == "precopy"
    defined.check_on(ceph, fast(image))
    assert ceph.describe(fast(image), start=WRITTEN) == before


def test_a_nearly_empty_16_tib_image_needs_no_longer_a_pause_than_any(lab, ceph, guests, name):
    size = 16 * 1024 * GIB
    image = ceph.create(f"volumes.hdd/{name}", size)
    ceph.fill(image, size - MIB, MIB)
    tail = ceph.read(image, size - MIB, MIB)
    guest = guests(disk_xml(lab, image)).define().start()
    refusal = lab.poolshift("move", image, "--to", "volumes", "--max-pause", "100ms", status=1)["error"]
    assert refusal["code"] == "pause-too-short"
    job = move(lab, image)
    assert job["bytes_copied"] < 64 * MIB and ceph.read(fast(image), size - MIB, MIB) == tail
    guest.check_on(ceph, fast(image))


@pytest.fixture
def never_flushing(lab, guests, image, tmp_path):
    """Starts a guest whose writes stay in librbd's cache for so many seconds."""
    def start(age):
        conf = tmp_path / "ceph.conf"
        with open(lab.env["CEPH_CONF"]) as usual:
            conf.write_text(usual.read() + "[client]\nrbd cache policy = writeback\n"
                            f"rbd cache writethrough until flush = false\nrbd cache max dirty age = {age}\n"
                            # By default 16 MiB are written out whatever their age, and the guest soon has that.
                            "rbd cache size = 256M\nrbd cache max dirty = 192M\nrbd cache target dirty = 128M\n")
        disk = disk_xml(lab, image, driver="cache='unsafe'", inside=f"<config file='{conf}'/>", beside="")
        return guests(disk).define().start()
    return start


def test_a_disk_whose_cache_is_never_flushed_is_mirrored(lab, ceph, image, never_flushing):
    guest = never_flushing(age=3)
    assert move(lab, image, "--max-pause", "15s")["method"] == "mirror"
    guest.alive().domain().managedSave()
    assert guest.lost_writes(ceph, fast(image)) == 0


@pytest.mark.soak
def test_a_copy_that_stays_in_the_cache_is_not_called_proved(lab, ceph, image, never_flushing):
    guest = never_flushing(age=3600)
    error = lab.poolshift("move", image, "--to", "volumes", status=1)["error"]
    assert error["code"] == "unflushed-cache" and "rbd_cache_max_dirty_age" in error["remedy"]
    assert guest.images() == [image] and not ceph.exists(fast(image))
    guest.alive().domain().managedSave()
    assert guest.lost_writes(ceph, image) == 0
