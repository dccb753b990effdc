"""The manual's tasks, word for word. They audit the whole lab, so they need a fresh one."""
from contextlib import ExitStack

import pytest

from harness.ceph import GIB, MIB
from harness.failpoints import armed
from harness.guest import WRITTEN, Guest, disk_xml
from harness.lab import ROOT, until
from harness.manual import Page, scripts
from scene import fenced

FIRST, SECOND = "volumes.hdd/volume-81cf", "volumes.hdd/volume-90d2"


@pytest.fixture
def web(lab, ceph):
    """The guest of docs/trying.md."""
    for image in (FIRST, SECOND):
        ceph.fill(ceph.create(image, GIB), WRITTEN, 8 * MIB)
    guest = Guest(lab, "web-1", disk_xml(lab, FIRST) + disk_xml(lab, SECOND, "vdb"), "disks=2").define()
    yield guest.start_when_admitted()
    guest.remove()
    guest.log.unlink()
    for pool in ("volumes", "volumes.hdd"):
        lab.poolshift("purge", "--pool", pool, "--now", "--yes")
    for prefix in ("volume-81cf", "volume-90d2", "poolshift-"):
        ceph.erase(prefix)


def test_moving_a_volume(lab, ceph, web):
    Page(lab, "docs/moving.md").finish(0, 0, 0, 0, 0, 0, 0)
    assert web.alive().images() == web.images(persistent=True) == [FIRST, "volumes/volume-90d2"]
    assert web.lost_writes(ceph, FIRST) == 0


def test_auditing_and_repairing(lab, web):
    page = Page(lab, "docs/verify.md", {f"qemu+ssh://host-{number}/system": lab.env["LAB_HOST_" + host]
                                        for number, host in ((1, "A"), (2, "B"))})
    page.follow(0)
    web.define(xml=web.xml(persistent=True).replace(FIRST, "volumes/volume-81cf"))
    page.finish(2, 0, 0)
    assert web.images(persistent=True) == [FIRST, SECOND]


def test_recovering(lab, ceph, web):
    page = Page(lab, "docs/recovery.md")
    with armed(lab, "agent", "before-copy-rest") as point, ExitStack() as host:
        with lab.reloaded('patience = "3s"\n'):
            move = lab.start_move(FIRST, "volumes")
            point.reached()
            host.enter_context(web.alive().host_down())
            point.release()
            lab.wait(move)
        page.follow(0, 0, 0, 0)
    assert web.lost_writes(ceph, FIRST) == 0

    lab.await_fleet()
    with armed(lab, "coordinator", "after-end-cutover") as point:
        page.ids["1a2b1f75def002"] = move = lab.start_move(SECOND, "volumes")
        point.reached()
        ceph.fill(fenced(SECOND, move), WRITTEN, 4096)
    lab.wait(move)
    page.finish(0)
    assert web.start_when_admitted().images() == [FIRST, SECOND]


def test_upgrading_and_downgrading(lab):
    """To the version that runs already. test_upgrades.py has real changes of version."""
    page = Page(lab, "docs/upgrading.md")
    lab.set_level(2)
    with lab.reloaded('upgrade_command = ["true"]\n'):
        page.follow(0, 0)
        until(lambda: lab.poolshift("upgrade", "status")["state"] == "done", "the rollout")
    page.follow(0, 0)
    lab.await_level(3)
    page.follow(0, 0)
    lab.await_level(2)
    page.finish(0)
    lab.set_level(3)


def test_the_readmes_move(lab, web):
    Page(lab, "README.md").finish(0)


@pytest.mark.soak
def test_trying_it(lab):
    demo, up, guest, down = scripts("docs/trying.md")
    shell = "env", "-C", ROOT, "-u", "LAB_PROGRAMS", f"LAB_DIR={lab.dir}-own", "bash", "-ec"
    assert "\n0 writes lost\n" in lab.run(*shell, demo)
    try:
        assert "complete" in lab.run(*shell, up + guest + "poolshift move --domain web-1 --to volumes")
    finally:
        lab.run(*shell, down)
