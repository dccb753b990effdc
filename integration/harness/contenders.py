"""The ways to move one volume that the benchmark times."""
import json
import re
import secrets
import statistics
import time
from collections import defaultdict
from datetime import datetime
from typing import Any, Optional

import libvirt

from .ceph import MIB, Ceph
from .guest import WRITTEN, Guest, disk_xml
from .lab import Lab
from .meters import Figures, Leader, Stopwatch, Trace


def like_vda(guest: Guest, image: str) -> str:
    """A disk with the monitor and the login of the guest's own."""
    xml = guest.xml()
    inside = re.findall(r"<host [^>]*>", xml)[0] + re.findall(r"(?s)<auth .*</auth>", xml)[0]
    return disk_xml(guest.lab, image, inside=inside, beside="")


def block_copy(guest: Guest, target: str, buffer_mib: int = 16, synchronous: bool = False) -> None:
    """Returns once the copy is ready. Leaving out its pivot, some 35 ms, keeps the volume as it is."""
    domain = guest.domain()
    domain.blockCopy("vda", like_vda(guest, target),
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
