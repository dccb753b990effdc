"""Every monitor is replaced under writing guests. The lab does not survive this."""
import signal
import subprocess
from contextlib import contextmanager

from harness.guest import disk_xml
from harness.lab import COORDINATORS, until
from harness.manual import Page
from scene import monitors_in


@contextmanager
def only_monitor_at(lab, address):
    home, (old, port) = lab.dir / "ceph", lab.env["LAB_MON"].split(":")
    addresses = f"[v2:{address}:{int(port) + 1},v1:{address}:{port}]"
    monitor = ["ceph-mon", "-i", "b", "--mon-data", str(home / "mon-b"), "--public-addrv", addresses]
    lab.run("ceph", "mon", "getmap", "-o", home / "map-b")
    lab.run(*monitor, "--mkfs", "--keyring", home / "keyring", "--monmap", home / "map-b")
    process = subprocess.Popen([*monitor, "-f"], env=lab.env)
    try:
        until(lambda: "quorum 0,1" in lab.run("ceph", "mon", "stat"), "both monitors")
        conf = home / "ceph.conf"
        conf.write_text(conf.read_text().replace(f"v2:{old}", f"v2:{address}").replace(f"v1:{old}", f"v1:{address}"))
        lab.run("ceph", "mon", "rm", "a")
        lab.control("kill", "mon")
        yield
    finally:
        process.kill()
        process.wait()


def test_guests_outlive_every_monitor_as_the_manual_says(lab, ceph, guests):
    images = [ceph.create(f"volumes/volume-{name}") for name in ("81cf", "c2d4")]
    made = [guests(disk_xml(lab, image)) for image in images]
    made[1].host = "b"
    pids = [guest.define().start().pid() for guest in made]
    with only_monitor_at(lab, "127.0.0.9"):
        assert set(lab.findings()) == {"unknown-cluster", "stray-watcher"}
        for name in COORDINATORS:
            settings = lab.dir / f"etc/{name}.toml"
            settings.write_text(settings.read_text().replace(
                "[clusters.ceph]", f'[clusters.ceph]\nformer_monitors = ["{lab.env["LAB_MON"]}"]'))
            lab.signal(name, signal.SIGHUP)
            until(lambda: "reloaded the configuration" in lab.log(name), "the reload")
        names = {"web-1": made[0].name, "web-2": made[1].name, "192.0.2.1:": "127.0.0.1:", "192.0.2.9": "127.0.0.9"}
        Page(lab, "docs/reconnecting.md", names, title="Replacing the monitors").finish(2, 0, 0, 0)
        assert [guest.pid() for guest in made] == pids
        with lab.killed("osd"):
            pass
        for guest, image in zip(made, images):
            assert [one.partition(":")[0] for one in monitors_in(guest.alive().xml())] == ["127.0.0.9"]
            guest.reboot_hard().check_on(ceph, image)
