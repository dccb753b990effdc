"""A pool as a cloud has it, and the two ways to drain it that the benchmark times."""
import random
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Iterator

from .ceph import GIB, MIB, Ceph
from .contenders import block_copy
from .guest import WRITTEN, Guest, disk_xml
from .lab import Lab
from .meters import Figures, Stopwatch

OBJECT = 4 * MIB
GOLDEN, CLONES, SMALL = 2, 16, 10


class RealPool:
    """Each golden image and the large volume has `data` bytes, and each clone about an eighth of that.

    As a cloud's images are, a golden image is twice as large as its data, and its clones are grown.
    Every fourth clone and the large volume run, and have snapshots or not as the stopped ones do.
    """

    def __init__(self, lab: Lab, ceph: Ceph, data: int) -> None:
        self.lab, self.ceph, self.random = lab, ceph, random.Random(1)
        self.pool, self.other = "volumes.hdd", "volumes"
        self.prefix = f"real-{secrets.token_hex(3)}-"
        self.guests: dict[str, Guest] = {}
        for index in range(GOLDEN):
            self.write_files(ceph.create(self.image(f"golden-{index}"), 2 * data), 0, data)
            ceph.snapshot(self.image(f"golden-{index}"), "base", protect=True)
        for index in range(CLONES):
            clone = self.image(f"clone-{index}")
            lab.run("rbd", "clone", self.image(f"golden-{index % GOLDEN}@base"), clone)
            lab.run("rbd", "resize", clone, "--size", 10 * data // MIB)
            self.live_a_while(clone, int(data / 8 * self.random.uniform(0.25, 1.75)), data,
                              snapshots=2 if index % 3 == 0 else 0, running=index % 4 == 0)
        self.live_a_while(ceph.create(self.image("large"), 40 * data), data, 0, snapshots=2, running=True)
        for index in range(SMALL):
            self.write_files(ceph.create(self.image(f"small-{index}"), GIB), 0, self.random.randint(1, 16) * OBJECT)

    def image(self, name: str) -> str:
        return f"{self.pool}/{self.prefix}{name}"

    def names(self, pool: str) -> list[str]:
        return [name for name in self.ceph.names(pool) if name.startswith(self.prefix)]

    def write_files(self, image: str, start: int, data: int) -> None:
        """Two objects in three are full. The others have a few small files, between holes."""
        with self.ceph.open(image) as opened:
            while data > 0:
                files = [(0, OBJECT)] if self.random.random() < 2 / 3 else [
                    (slot * OBJECT // 8, self.random.randint(1, 96) * 4096) for slot in self.random.sample(range(8), 4)]
                for offset, length in files:
                    data -= opened.write(self.random.randbytes(length), start + offset)
                start += OBJECT

    def live_a_while(self, image: str, data: int, inherited: int, snapshots: int, running: bool) -> None:
        """Writes new files, and after each snapshot also changes a few old ones."""
        part = data // (snapshots + 1)
        for index in range(snapshots + 1):
            self.write_files(image, (WRITTEN + 2 * (inherited + index * part)) // OBJECT * OBJECT, part)
            for _ in range(4):
                self.ceph.fill(image, WRITTEN + self.random.randrange(max(inherited, part)) // 4096 * 4096, 65536)
            if index < snapshots:
                self.ceph.snapshot(image, f"backup-{index}")
        if running:
            name = image.partition("/")[2]
            self.guests[name] = Guest(self.lab, name, disk_xml(self.lab, image), "rest=100").define().start()

    def __enter__(self) -> "RealPool":
        return self

    def __exit__(self, *failure: Any) -> None:
        for name, guest in self.guests.items():
            assert guest.lost_writes(self.ceph, f"{self.pool}/{name}") == 0
            guest.remove()
        self.erase(self.pool)

    def erase(self, pool: str) -> None:
        for kind in ("clone", ""):
            self.ceph.erase(self.prefix + kind, pool)

    def kept(self, pool: str) -> tuple[int, int]:
        """The snapshots, and the clones that still share a parent's data."""
        images = [f"{pool}/{name}" for name in self.names(pool)]
        return sum(len(self.ceph.snapshots(one)) for one in images), sum(bool(self.ceph.parent(one)) for one in images)

    @contextmanager
    def measured(self) -> Iterator[Figures]:
        figures: Figures = {}
        before, space, watch = self.kept(self.pool), self.ceph.allocated_on_osd(), Stopwatch(self.lab)
        with watch.running():
            yield figures
        after = self.kept(self.other)
        figures.update(watch.figures, **{"space-mib": (self.ceph.allocated_on_osd() - space) / MIB,
                                         "snapshots-lost": before[0] - after[0],
                                         "clones-flattened": before[1] - after[1]})

    def poolshift(self) -> Figures:
        with self.measured() as figures:
            self.lab.poolshift("drain", self.pool, "--to", self.other, "--match", self.prefix + "*")
        self.erase(self.pool)
        self.pool, self.other = self.other, self.pool
        return figures

    def script(self, at_once: int) -> Figures:
        """It copies the largest first. A clone is flattened, or it would still need the old pool."""
        def copy(name: str) -> None:
            source, target = f"{self.pool}/{name}", f"{self.other}/{name}"
            if name in self.guests:
                block_copy(self.guests[name], self.ceph.create(target, sizes[name]))
                self.guests[name].domain().blockJobAbort("vda")
            else:
                self.lab.run("rbd", "deep", "cp", "--flatten", source, target)
        sizes = {name: self.ceph.size(f"{self.pool}/{name}") for name in self.names(self.pool)}
        with self.measured() as figures, ThreadPoolExecutor(at_once) as threads:
            list(threads.map(copy, sorted(sizes, key=sizes.__getitem__, reverse=True)))
        self.erase(self.other)
        return figures
