"""The libvirt hook."""
import libvirt
import pytest

from harness.guest import disk_xml
from harness.lab import COORDINATORS, until
from scene import fast
from situations import held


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


@pytest.mark.parametrize("moment, switched", [
    ("before-copy-final", False), ("before-close-claim", True),
    pytest.param("before-fence-source", False, marks=pytest.mark.soak),
    pytest.param("before-name-destination", True, marks=pytest.mark.soak)])
def test_a_stopped_guest_starts_in_its_cutover_with_every_coordinator_down(lab, ceph, scene, moment, switched):
    guest = scene.guest
    guest.domain().destroy()
    with held(lab, scene, "coordinator", moment) as point, lab.killed(*COORDINATORS):
        point.release()
        guest.start_when_admitted().check_on(ceph, scene.destination if switched else scene.image)
    assert scene.finish()["cutover_attempts"] == (1 if switched else 2)


def test_a_coordinator_that_was_held_up_cannot_switch_an_image_under_a_guest_that_has_started(lab, ceph, scene):
    scene.guest.domain().destroy()
    with held(lab, scene, "coordinator", "before-end-cutover"):
        scene.guest.start().check_on(ceph, scene.image)
    assert scene.finish()["cutover_attempts"] == 2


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
