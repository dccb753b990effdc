"""The ways to move a volume that the benchmark times, and what a guest feels of each."""
import json
import os
import random
import re
import secrets
import statistics
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Iterator, Optional

import libvirt

from .ceph import MIB, Ceph
from .guest import WRITTEN, Guest, disk_xml
from .lab import Lab, until

Figures = dict[str, float]
# Between two writes of guest/writer.c.
REST_MS = 10


@dataclass
class Trace:
    seconds: float
    # When each of the guest's writes ended, in seconds from the start, and its milliseconds.
    writes: list[tuple[float, float]]


class Cores:
    """What the machine's cores do from now on."""

    def __init__(self, lab: Lab) -> None:
        osds = len(list((lab.dir / "ceph").glob("osd[0-9]")))
        self.osds = [lab.control("pid", name) for name in ("osd", "osd-1", "osd-2")[:osds]]
        self.before = self.ticks()

    def ticks(self) -> tuple[int, int, int]:
        """The OSDs', the idle ones, and all."""
        states = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        osds = sum(int(word) for pid in self.osds for word in Path("/proc", pid, "stat").read_text().split()[13:15])
        return osds, states[3] + states[4], sum(states)

    def figures(self) -> Figures:
        osds, idle, everything = (now - before for now, before in zip(self.ticks(), self.before))
        return {"osd-cpu-seconds": osds / os.sysconf("SC_CLK_TCK"), "idle-percent": 100 * idle / everything}


class Stopwatch:
    """Times acknowledgements from outside, since a suspended guest's own clock stands still."""

    def __init__(self, lab: Lab, guest: Optional[Guest] = None) -> None:
        self.lab, self.guest, self.done = lab, guest, threading.Event()
        self.figures: Figures = {}
        self.arrivals: list[float] = []

    def listen(self, log: Path) -> None:
        size = 0
        while not self.done.wait(0.004):
            if (now := log.stat().st_size) != size:
                size = now
                self.arrivals.append(time.time())

    def silences(self, start: float = 0, end: float = float("inf")) -> list[float]:
        return [(later - earlier) * 1000 for earlier, later in zip(self.arrivals, self.arrivals[1:])
                if later >= start and earlier <= end]

    def writes(self) -> int:
        return int(self.guest.domain().blockStats("vda")[2]) if self.guest else 0

    @contextmanager
    def running(self) -> Iterator[None]:
        if self.guest:
            threading.Thread(target=self.listen, args=[self.guest.log], daemon=True).start()
        time.sleep(2)  # so that the OSD has finished with the last contender
        before = len(self.guest.reports()) if self.guest else 0
        cores = Cores(self.lab)
        self.start, writes = time.time(), self.writes()
        yield
        self.figures = {"seconds": time.time() - self.start, **cores.figures()}
        if self.guest:
            # A guest that was saved and restored counts from zero again.
            self.figures["writes-a-second"] = max(0, self.writes() - writes) / self.figures["seconds"]
            self.guest.alive()
            self.done.set()
            self.figures["median-write-ms"] = statistics.median(
                float(took) for kind, _, took in self.guest.reports()[before:] if kind == "ACK")
            self.figures["silence-ms"] = max(self.silences(self.start))

    def trace(self) -> Trace:
        return Trace(self.figures["seconds"], [(at - self.start, max(1, silence - REST_MS))
                                               for at, silence in zip(self.arrivals[1:], self.silences())])


class Leader:
    """What the leading coordinator uses from now on."""

    def __init__(self, lab: Lab) -> None:
        self.folder = Path("/proc", lab.control("pid", lab.leader()))
        (self.folder / "clear_refs").write_text("5")
        self.received = self.figure("io", "rchar")

    def figure(self, file: str, name: str) -> int:
        return int(re.findall(name + r":\s+(\d+)", (self.folder / file).read_text())[0])

    def figures(self) -> Figures:
        return {"peak-mib": self.figure("status", "VmHWM") / 1024,
                "received-mib": (self.figure("io", "rchar") - self.received) / MIB}


def block_copy(guest: Guest, target: str, buffer_mib: int = 16, synchronous: bool = False) -> None:
    """Returns once the copy is ready. Leaving out its pivot, some 35 ms, keeps the volume as it is."""
    domain, xml = guest.domain(), guest.xml()
    inside = re.findall(r"<host [^>]*>", xml)[0] + re.findall(r"(?s)<auth .*</auth>", xml)[0]
    domain.blockCopy("vda", disk_xml(guest.lab, target, inside=inside, beside=""),
                     {libvirt.VIR_DOMAIN_BLOCK_COPY_BUF_SIZE: buffer_mib * MIB},
                     flags=libvirt.VIR_DOMAIN_BLOCK_COPY_REUSE_EXT | libvirt.VIR_DOMAIN_BLOCK_COPY_TRANSIENT_JOB
                     | libvirt.VIR_DOMAIN_BLOCK_COPY_SYNCHRONOUS_WRITES * synchronous)
    while "ready='yes'" not in domain.XMLDesc():
        time.sleep(0.1)


class Volume:
    """Incompressible data, under a writing guest. A contender may leave it in the other pool.

    One that has room for only its data and the guest's numbered blocks has no holes.
    """

    def __init__(self, lab: Lab, ceph: Ceph, size: int, data: int, snapshots: int = 0,
                 attached: bool = True, flat_out: bool = False, data_pool: Optional[str] = None) -> None:
        self.data_pool = data_pool
        # Of each round, by contender.
        self.traces: dict[str, list[Trace]] = defaultdict(list)
        self.lab, self.ceph, self.size, self.flat_out = lab, ceph, size, flat_out
        self.name = "bench-" + secrets.token_hex(3)
        self.image, self.other = f"volumes.hdd/{self.name}", f"volumes/{self.name}"
        ceph.create(self.image, size)
        part = data // (snapshots + 1) // MIB * MIB
        for index in range(snapshots + 1):
            ceph.fill(self.image, WRITTEN + index * part, part)
            if index < snapshots:
                ceph.snapshot(self.image, f"snapshot-{index}")
        if size == WRITTEN + data:
            ceph.fill(self.image, 0, WRITTEN)
        writers = f"heavy=4 kib=64 span={data // 2 // MIB}" if flat_out else ""
        self.guest = Guest(lab, self.name, disk_xml(lab, self.image), writers).define().start() if attached else None

    def __enter__(self) -> "Volume":
        return self

    def __exit__(self, *failure: Any) -> None:
        if self.guest:
            assert self.guest.lost_writes(self.ceph, self.image) == 0
            self.guest.remove()
        self.ceph.erase(self.name)

    def poolshift(self) -> Figures:
        space = self.ceph.stored(self.image)
        leader, watch = Leader(self.lab), Stopwatch(self.lab, self.guest)
        with watch.running():
            job = self.lab.poolshift("move", self.image, "--to", self.other.split("/")[0],
                                     *(("--data-pool", self.data_pool) if self.data_pool else ()))
        self.image, self.other = self.other, self.image
        at = {one["state"]: datetime.fromisoformat(one["at"]).timestamp() for one in job["timeline"]}
        figures = {**watch.figures, **leader.figures(), "copy-seconds": at["catching-up"] - at["copying"],
                   "source-mib": space / MIB, "copy-mib": self.ceph.stored(self.image) / MIB}
        if self.guest:
            self.traces["poolshift move"].append(watch.trace())
            figures["pause-ms"], figures["overlay-ms"] = job["pause_ms"], job["overlay_ms"]
            figures["cutover-silence-ms"] = max(watch.silences(at["cutting-over"], at["verifying"]))
        self.ceph.erase(self.name + ".")
        return figures

    def block_copy(self, buffer_mib: int = 16) -> Figures:
        """Under flat-out writers it never gets ready without synchronous writes."""
        assert self.guest
        watch = Stopwatch(self.lab, self.guest)
        with watch.running():
            self.ceph.create(self.other, self.size, data_pool=self.data_pool)
            block_copy(self.guest, self.other, buffer_mib, synchronous=self.flat_out)
        self.guest.domain().blockJobAbort("vda")
        self.traces[f"virsh blockcopy, with a buffer of {buffer_mib} MiB"].append(watch.trace())
        return {**watch.figures, **self.remove_copy()}

    def deep_cp(self) -> Figures:
        watch = Stopwatch(self.lab, self.guest)
        with watch.running():
            self.lab.run("rbd", "deep", "cp", self.image, self.other)
        return {**watch.figures, **self.remove_copy()}

    def migration(self) -> Figures:
        assert self.guest
        watch = Stopwatch(self.lab, self.guest)
        with watch.running():
            self.guest.domain().managedSave()
            self.lab.run("rbd", "migration", "prepare", self.image, self.other)
            domain = self.guest.domain()
            domain.managedSaveDefineXML(domain.managedSaveGetXMLDesc(1).replace(self.image, self.other))
            self.guest.define(xml=self.guest.xml(persistent=True).replace(self.image, self.other))
            # An earlier move left this name, and the guard takes a moment to see it in use again.
            self.guest.insist_on_start(60, slowest=0.02)
            self.lab.run("rbd", "migration", "execute", self.other)
            self.lab.run("rbd", "migration", "commit", self.other)
        self.image, self.other = self.other, self.image
        return watch.figures

    def remove_copy(self) -> Figures:
        space = self.ceph.stored(self.other)
        self.lab.run("rbd", "snap", "purge", self.other)
        self.lab.run("rbd", "rm", self.other)
        return {"copy-mib": space / MIB}


class Starts:
    """Starts of a guest, with the guard's list as long as it gets."""

    def __init__(self, lab: Lab, ceph: Ceph) -> None:
        self.lab, self.ceph, self.name = lab, ceph, "bench-" + secrets.token_hex(3)
        self.guest = Guest(lab, self.name, disk_xml(lab, ceph.create(f"volumes/{self.name}"))).define()
        self.hook = lab.dir / "host-a/etc/hooks/qemu.d/poolshift-guard"

    def __enter__(self) -> "Starts":
        self.lab.control("kill", "agent-a")  # which would put its own list back
        (self.lab.dir / "agent-a/guard").write_text("".join(
            json.dumps({"kind": "guard-entry", "level": 1, "reason": "moved", "move": str(index),
                        "image": f"volumes.hdd/volume-{index:036}", "destination": f"volumes/volume-{index:036}"})
            + "\n" for index in range(2000)))
        return self

    def __exit__(self, *failure: Any) -> None:
        self.lab.control("start", "agent-a")
        self.guest.remove()
        self.ceph.erase(self.name)

    def guarded(self) -> Figures:
        domain, times = self.guest.domain(), []
        for _ in range(11):
            start = time.monotonic()
            domain.createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
            times.append((time.monotonic() - start) * 1000)
            domain.destroy()
        return {"start-ms": statistics.median(times)}

    def unguarded(self) -> Figures:
        aside = self.hook.rename(self.lab.dir / "hook")
        try:
            return self.guarded()
        finally:
            aside.rename(self.hook)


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
    assert timed("undo", "undo", batch["id"])["state"] == "complete"
    timed("purge", "purge", "--now", "--yes")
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


def shell_loop(lab: Lab, prefix: str) -> Figures:
    watch = Stopwatch(lab)
    with watch.running():
        lab.run("bash", "-ec", 'for name in $(rbd ls volumes.hdd | grep "^$0"); do '
                'rbd deep cp "volumes.hdd/$name" "volumes/$name"; rbd trash mv "volumes.hdd/$name"; done', prefix)
    return watch.figures
