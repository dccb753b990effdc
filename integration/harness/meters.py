"""What the benchmark measures: time, the machine's load, the leader's memory, and what a guest feels."""
import os
import re
import statistics
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator, Optional

from .ceph import MIB
from .guest import Guest
from .lab import Lab

Figures = dict[str, float]
# Between two writes of guest/writer.c.
REST_MS = 10


@dataclass
class Trace:
    seconds: float
    # When each of the guest's writes ended, in seconds from the start, and its milliseconds.
    writes: list[tuple[float, float]]


class Machine:
    """What the machine's cores and the OSDs' drive do from now on."""

    def __init__(self, lab: Lab) -> None:
        osds = len(list((lab.dir / "ceph").glob("osd[0-9]")))
        self.osds = [lab.control("pid", name) for name in ("osd", "osd-1", "osd-2")[:osds]]
        self.before, self.transferred = self.ticks(), self.drive_bytes()

    def drive_bytes(self) -> int:
        return sum(int(count) for pid in self.osds
                   for count in re.findall(r"(?m)^(?:read|write)_bytes: (\d+)", Path("/proc", pid, "io").read_text()))

    def ticks(self) -> tuple[int, int, int]:
        """The OSDs', the idle ones, and all."""
        states = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        osds = sum(int(word) for pid in self.osds for word in Path("/proc", pid, "stat").read_text().split()[13:15])
        return osds, states[3] + states[4], sum(states)

    def figures(self) -> Figures:
        osds, idle, everything = (now - before for now, before in zip(self.ticks(), self.before))
        return {"osd-cpu-seconds": osds / os.sysconf("SC_CLK_TCK"), "idle-percent": 100 * idle / everything,
                "drive-mib": (self.drive_bytes() - self.transferred) / MIB}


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
        machine = Machine(self.lab)
        self.start, writes = time.time(), self.writes()
        yield
        self.figures = {"seconds": time.time() - self.start, **machine.figures()}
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
