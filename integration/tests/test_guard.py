"""The libvirt hook."""
import libvirt
import pytest

from harness.failpoints import armed
from harness.guest import disk_xml
from harness.lab import until
from scene import fast


def test_no_host_starts_a_guest_on_a_moved_image_until_it_has_moved_back(lab, guests, image):
    lab.poolshift("move", image, "--to", "volumes")
    lab.poolshift("move", fast(image), "--to", "volumes", "--name", "again-" + image.split("/")[1])
    latest = fast(image).replace("/", "/again-")
    guest = guests(disk_xml(lab, image))
    for guest.host in "ab":
        with pytest.raises(libvirt.libvirtError, match=f"names {image}, which was moved to {latest}"):
            guest.connection().createXML(guest.definition)
    lab.poolshift("move", latest, "--to", "volumes.hdd", "--name", image.split("/")[1])
    assert guest.define().start_paused().state() == "paused"


def test_a_start_in_mid_cutover_is_refused(lab, image, defined):
    with armed(lab, "coordinator", "before-fence-source") as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        with pytest.raises(libvirt.libvirtError, match=f"being switched to {fast(image)}"):
            defined.start_paused()
    lab.wait(move)
    assert defined.start_paused().images() == [fast(image)]


def test_a_saved_file_is_not_restored_and_a_migration_not_received(lab, guests, image, defined, tmp_path):
    defined.start_paused().domain().save(str(tmp_path / "saved"))
    move = lab.poolshift("move", image, "--to", "volumes")
    with pytest.raises(libvirt.libvirtError, match=move["id"]):
        defined.connection().restore(str(tmp_path / "saved"))

    stale = defined.start_paused().domain().XMLDesc(libvirt.VIR_DOMAIN_XML_MIGRATABLE).replace(fast(image), image)
    with pytest.raises(libvirt.libvirtError, match=move["id"]):
        defined.domain().migrate3(defined.connection("b"), {
            "migrate_uri": "tcp://127.0.0.1", "listen_address": "127.0.0.1", "destination_xml": stale},
            libvirt.VIR_MIGRATE_LIVE | libvirt.VIR_MIGRATE_UNSAFE)


def test_a_new_image_may_have_a_moved_ones_name(lab, ceph, guests, image):
    lab.poolshift("move", image, "--to", "volumes")
    ceph.create(image)
    until(lambda: f'"image":"{image}"' not in (lab.dir / "agent-a/guard").read_text(), "the name to be released")
    assert guests(disk_xml(lab, image)).define().start_paused().state() == "paused"


def test_a_guest_survives_a_reconnect_and_others_start_whatever_the_file_holds(lab, guests, image, defined):
    file = lab.dir / "agent-a/guard"
    with lab.killed("agent-a"):
        defined.start_paused()
        file.write_text(f'{{"destination":"a/b","image":"{image}","kind":"guard-entry","level":1,'
                        '"move":"1","reason":"moved"}\n')
        with lab.killed("libvirtd-a"):
            pass
        assert defined.state() == "paused"
        defined.domain().destroy()
        with pytest.raises(libvirt.libvirtError, match="moved to a/b"):
            defined.start_paused()
        for damage in (lambda: file.write_bytes(b"\0\xff{" + image.encode() + b'"'), file.unlink, file.mkdir):
            damage()
            defined.start_paused().domain().destroy()
        file.rmdir()
    until(file.exists, "the agent to write it again")
