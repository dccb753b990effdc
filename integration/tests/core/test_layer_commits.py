"""QEMU aborts if a commit between two backing images ends within a suspension, so the agent waits for such a job."""
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import libvirt
import pytest

from harness.backups import take_snapshot
from harness.ceph import MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, disk_xml
from harness.lab import until
from scene import assert_proved, fast
from situations import qemu_io


def local_disk(lab, name, target):
    """Has three layers, and 48 MiB in the middle one."""
    base, middle, top = (lab.dir / f"log/{name}-{layer}.qcow2" for layer in ("base", "middle", "top"))
    lab.run("qemu-img", "create", "-f", "qcow2", base, "64M")
    for layer, below in ((middle, base), (top, middle)):
        lab.run("qemu-img", "create", "-f", "qcow2", "-F", "qcow2", "-b", below, layer)
    lab.run("qemu-io", "-c", "write 0 48M", middle)
    return f"<disk type='file'><driver type='qcow2'/><source file='{top}'/><target dev='{target}'/></disk>", middle


def assert_waits_unsuspended(lab, job, point):
    with armed(lab, "agent", "after-suspend") as suspension:
        point.release()
        until(lambda: suspension.hit_by() or "`virsh blockjob`" in str(lab.poolshift("show", job)), "the agent to wait")
        assert not suspension.hit_by()


@pytest.mark.parametrize("moment", ["before-sweep-copy", "before-suspend", "before-copy-rest"])
def test_on_a_local_disk(lab, ceph, guests, name, moment):
    image = ceph.create(f"volumes.hdd/{name}")
    local, middle = local_disk(lab, name, "vdb")
    guest = guests(disk_xml(lab, image) + local).define().start()
    with armed(lab, "agent", moment) as point:
        move = lab.start_move(image, "volumes")
        point.reached()
        guest.domain().blockCommit("vdb", None, str(middle), bandwidth=1)
        assert_waits_unsuspended(lab, move, point)
    assert ("-overlay-" in guest.xml()) == (moment == "before-copy-rest")
    guest.domain().blockJobSetSpeed("vdb", 0)
    assert_proved(lab.wait(move))
    assert guest.alive().lost_writes(ceph, fast(image)) == 0


def test_of_an_overlay_from_under_a_snapshot(lab, ceph, guests, name):
    """The test starts that job, so that it can be slow."""
    images = [ceph.create(f"volumes.hdd/{name}-{index}") for index in range(2)]
    guest = guests(disk_xml(lab, images[0]) + disk_xml(lab, images[1], "vdb")).define().start()
    with armed(lab, "agent", "before-copy-rest") as point:
        batch = lab.poolshift("move", "--domain", guest.name, "--to", "volumes", "--max-pause", "60s", "--detach")["id"]
        point.reached()
        qemu_io(guest, f"write -P 1 {WRITTEN} {24 * MIB}")
        commit = take_snapshot(guest)
        overlay = re.search(r"(?s)<backingStore type='network' index='(\d+)'", guest.xml())[1]
        guest.domain().blockCommit("vda", None, f"vda[{overlay}]", bandwidth=1)
        assert_waits_unsuspended(lab, batch, point)
    guest.domain().blockJobSetSpeed("vda", 0)
    commit()
    assert lab.poolshift("wait", batch)["state"] == "complete"
    assert guest.images() == [fast(one) for one in images] and guest.alive().lost_writes(ceph, fast(images[0])) == 0


def test_a_disk_that_is_unplugged_under_the_agents_look_has_no_job(lab, ceph, guests, name):
    image = ceph.create(f"volumes.hdd/{name}")
    local, _ = local_disk(lab, name, "sda")
    guest = guests(disk_xml(lab, image) + local + "<controller type='scsi' model='virtio-scsi'/>").define().start()
    with armed(lab, "agent", "before-suspend") as point, ThreadPoolExecutor() as threads:
        move = lab.start_move(image, "volumes")
        point.reached()
        # The unplugging then holds libvirt's lock, and the XML still has the disk.
        os.kill(guest.pid(), signal.SIGSTOP)
        unplugged = threads.submit(guest.domain().detachDeviceFlags, local, libvirt.VIR_DOMAIN_AFFECT_LIVE)
        time.sleep(0.5)
        point.release()
        time.sleep(1)
        os.kill(guest.pid(), signal.SIGCONT)
        unplugged.result()
    job = lab.wait(move)
    assert_proved(job)
    assert job["cutover_attempts"] == 1
