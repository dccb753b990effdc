"""The benchmark's jobs of many volumes, many objects or two clusters."""
import random
import re
import secrets
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import libvirt
import rbd

from .ceph import MIB, Ceph
from .contenders import like_vda
from .guest import Guest, disk_xml
from .lab import Lab, until
from .meters import Figures, Leader, Stopwatch
from .openstack import POOLS, Cloud
from .server import Server


def drain(lab: Lab, prefix: str) -> Figures:
    leader, watch = Leader(lab), Stopwatch(lab)
    with watch.running():
        lab.poolshift("drain", "volumes.hdd", "--to", "volumes", "--match", prefix + "*")
    return {**watch.figures, **leader.figures()}


def retirement(lab: Lab, prefix: str) -> Figures:
    """A drain with a `show` every second, and each other command that goes with it."""
    figures: Figures = {}

    def timed(name: str, *words: Any) -> Any:
        start = time.monotonic()
        result = lab.poolshift(*words, status=None)
        assert "error" not in result, result
        figures[f"{name}-seconds"] = time.monotonic() - start
        return result
    order = ("drain", "volumes.hdd", "--to", "volumes", "--match", prefix + "*")
    timed("dry-run", *order, "--dry-run")
    leader, watch, shown = Leader(lab), Stopwatch(lab), []
    with watch.running():
        batch = lab.poolshift(*order, "--detach")
        while batch["state"] != "complete":
            assert batch["state"] == "running", batch
            lab.attempt("poolshift", "wait", batch["id"], "--timeout", "1s")
            batch = timed("show", "show", batch["id"])
            shown.append(figures["show-seconds"])
    timed("list", "list")
    timed("verify", "verify")
    timed("safe-to-delete", "safe-to-delete", "volumes.hdd")
    timed("backup", "state", "backup", lab.dir / f"{prefix}backup")
    start, undo = time.monotonic(), lab.poolshift("undo", batch["id"], "--detach")
    while (state := lab.poolshift("wait", undo["id"], "--timeout", "5m", status=None)["state"]) != "complete":
        assert state == "running", state
    figures["undo-seconds"] = time.monotonic() - start
    timed("purge", "purge", "--pool", "volumes", "--now", "--yes")
    return {**figures, **watch.figures, **leader.figures(), "show-seconds": statistics.median(shown)}


def many_objects(lab: Lab, ceph: Ceph, count: int) -> Figures:
    """Objects of 4 KiB, with no object map, stand in for a large volume. The leader is killed when all are copied."""
    name, block = "bench-" + secrets.token_hex(3), 4096
    image = ceph.create(f"volumes.hdd/{name}", count * block, order=12, features=1, old_format=False)
    # Most hold zeros, which the lab's OSD need not copy. One is missing, or the image would count as thick.
    with ceph.open(image) as opened:
        for offset in range(0, (count - 1) * block, MIB):
            opened.write(random.randbytes(4 * block).ljust(MIB, b"\0")[:(count - 1) * block - offset], offset)
    guest = Guest(lab, name, disk_xml(lab, image), "rest=100").define().start()
    lab.poolshift("fleet", "maintenance", "enter", "agent-a")
    leader, start = Leader(lab), time.monotonic()
    job = lab.poolshift("move", image, "--to", "volumes", "--detach")
    until(lambda: "waiting" in lab.poolshift("show", job["id"]), "the copy", count, slowest=1)
    figures = {"copy-seconds": time.monotonic() - start, **leader.figures(),
               "planned-overlay-seconds": seconds_in(re.findall(r"on for about (\w+)", str(job))[0])}

    def has_overlay() -> bool:
        return "overlay" in guest.images()[0]
    with lab.killed(lab.leader()):
        before = ceph.reads_on_osd()
        lab.poolshift("fleet", "maintenance", "exit", "agent-a")
        until(lambda: lab.poolshift("show", job["id"])["state"] in {"cutting-over"}, "the cutover", count)
        figures["reads-an-object-after-a-new-leader"] = (ceph.reads_on_osd() - before) / count
        until(has_overlay, "the overlay", count, slowest=0.05)
        before = ceph.reads_on_osd()
        until(lambda: not has_overlay(), "the pivot", count, slowest=0.05)
        figures["reads-an-object-on-the-overlay"] = (ceph.reads_on_osd() - before) / count
        job = lab.poolshift("wait", job["id"])
    assert guest.lost_writes(ceph, f"volumes/{name}") == 0
    guest.remove()
    return {**figures, "overlay-seconds": job["overlay_ms"] / 1000}


def seconds_in(duration: str) -> float:
    return sum(int(number) * {"h": 3600, "m": 60, "s": 1}[unit] for number, unit in re.findall(r"(\d+)(\w)", duration))


def between_clusters(lab: Lab, ceph: Ceph, data: int, contender: str) -> Figures:
    name, second, watch = "bench-" + secrets.token_hex(3), lab.env["LAB_SECOND_CEPH_CONF"], Stopwatch(lab)
    ceph.fill(image := ceph.create(f"volumes.hdd/{name}", data), 0, data)
    with watch.running():
        if contender == "poolshift":
            lab.poolshift("move", image, "--to", "second::volumes")
        else:
            lab.run("bash", "-o", "pipefail", "-c", 'rbd export "$0" - | rbd -c "$1" import - "volumes/$2"',
                    image, second, name)
    ceph.erase(name)
    return watch.figures


def golden_image(lab: Lab, ceph: Ceph, count: int, contender: str) -> Figures:
    """Each clone has written 128 MiB. A drain that names a method copies the clones in place."""
    prefix, watch = f"bench-{secrets.token_hex(3)}-", Stopwatch(lab)
    ceph.fill(golden := ceph.create(f"volumes.hdd/{prefix}golden", 1024 * MIB), 0, 128 * MIB)
    ceph.snapshot(golden, "base", protect=True)
    data = random.randbytes(128 * MIB)
    with ceph.pool("volumes.hdd") as parents, ceph.pool("volumes") as clones:
        for index in range(count):
            rbd.RBD().clone(parents, prefix + "golden", "base", clones, f"{prefix}{index}")
            with rbd.Image(clones, f"{prefix}{index}") as clone:
                clone.write(data, 128 * MIB)
    with watch.running():
        batch = lab.poolshift("drain", "volumes.hdd", "--to", "volumes", "--dependents", "--match", prefix + "*",
                              *(("--method", "precopy") if contender == "copy" else ()))
        lab.poolshift("purge", batch["id"], "--now", "--yes")
    for first in ("0", *"123456789", "golden"):
        ceph.erase(prefix + first)
    return {**watch.figures, "clones-mib": batch["bytes_copied"] / MIB - 128}


def reopen(guest: Guest) -> None:
    """Only libvirt's calls, with an overlay in a local file. Nothing is checked, and a crash could lose data."""
    domain, overlay = guest.domain(), guest.log.with_suffix(".qcow2")
    target = like_vda(guest, f"volumes/{guest.name}")
    domain.suspend()
    domain.snapshotCreateXML(
        f"<domainsnapshot><disks><disk name='vda'><source file='{overlay}'/></disk></disks></domainsnapshot>",
        libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_DISK_ONLY | libvirt.VIR_DOMAIN_SNAPSHOT_CREATE_NO_METADATA)
    domain.blockCopy("vda", target, flags=libvirt.VIR_DOMAIN_BLOCK_COPY_SHALLOW
                     | libvirt.VIR_DOMAIN_BLOCK_COPY_REUSE_EXT | libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB)
    while "ready='yes'" not in domain.XMLDesc():
        time.sleep(0.002)
    domain.blockJobAbort("vda", libvirt.VIR_DOMAIN_BLOCK_JOB_ABORT_PIVOT)
    domain.resume()
    overlay.unlink()


def new_connections(lab: Lab, guests: list[Guest], contender: str) -> Figures:
    """For all of the lab's guests. Each host migrates one at a time, as Nova does. The silence is the first guest's."""
    watch = Stopwatch(lab, guests[0])
    with watch.running():
        if contender == "poolshift":
            lab.poolshift("reconnect", "--all")
        else:
            each = reopen if contender == "script" else Guest.migrate_as_it_is
            by_host = [[guest for guest in guests if guest.host == host] for host in "ab"]
            with ThreadPoolExecutor() as threads:
                list(threads.map(lambda some: list(map(each, some)), by_host))
    return watch.figures


def shell_loop(lab: Lab, prefix: str) -> Figures:
    watch = Stopwatch(lab)
    with watch.running():
        lab.run("bash", "-ec", 'for name in $(rbd ls volumes.hdd | grep "^$0"); do '
                'rbd deep cp "volumes.hdd/$name" "volumes/$name"; rbd trash mv "volumes.hdd/$name"; done', prefix)
    return watch.figures


def retype(cloud: Cloud, server: Server, contender: str) -> Figures:
    """Of a running server's data volume, through Cinder or past it. The move past Cinder is undone again."""
    volume, watch = server.volumes[1], Stopwatch(cloud.lab)
    with watch.running():
        if contender == "cinder":
            cloud.retype(volume)
            cloud.settled(volume)
        else:
            job = cloud.lab.poolshift("move", cloud.image(volume), "--to", POOLS[cloud.other_type(volume)],
                                      "--behind-openstack")
    if contender != "cinder":
        cloud.lab.poolshift("undo", job["id"], "--behind-openstack")
    until(lambda: not cloud.hand_overs(), "the hand-over to close")
    return watch.figures
