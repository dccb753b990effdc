"""The guests of a chaos run, each with its own judge of what it was promised."""
import struct
import tempfile
import zlib
from pathlib import Path

from .ceph import MIB, Ceph
from .guest import WRITTEN, Guest, disk_xml
from .lab import Lab

# No guest writes from here on, so all of that must stay as it is.
STILL = WRITTEN + 16 * MIB


class Blocks:
    """Numbered blocks on each disk: guest/writer.c."""
    arguments = ""
    patience = Guest.patience

    def __init__(self, lab: Lab, ceph: Ceph, name: str, disks: int) -> None:
        self.lab, self.ceph = lab, ceph
        self.images = [ceph.create(f"volumes.hdd/{name}-{index}", STILL + 8 * MIB) for index in range(disks)]
        for image in self.images:
            ceph.fill(image, STILL, 8 * MIB)
            ceph.snapshot(image, "before")
            self.prepare(image)
        xml = "".join(disk_xml(lab, image, f"vd{letter}") for image, letter in zip(self.images, "abcdefgh"))
        self.guest = Guest(lab, name, xml, f"disks={disks} {self.arguments}").define("b").define("a").start()
        self.guest.patience = self.patience

    def prepare(self, image: str) -> None:
        pass

    def lost(self) -> int:
        """Writes, so far."""
        return max(self.guest.lost_writes(self.ceph, image) for image in self.images)

    def lost_in_the_end(self) -> int:
        """After a power cut, and again after the next boot."""
        self.guest.domain().destroy()
        lost = self.lost_while_off()
        self.guest.start()
        return max(lost, self.lost())

    def lost_while_off(self) -> int:
        return self.lost()


class FlatOut(Blocks):
    arguments = "heavy=2 span=16 kib=64"


class Files(Blocks):
    """Files on one ext4 and their log on another: guest/files.c."""
    arguments = "program=files"
    # A boot reads every file, one after the other.
    patience = 600

    def prepare(self, image: str) -> None:
        with tempfile.NamedTemporaryFile() as file, self.ceph.open(image) as opened:
            file.truncate(WRITTEN)
            self.lab.run("mke2fs", "-qF", "-t", "ext4", "-b", "4096", "-N", "16384", "-E", "lazy_itable_init=0",
                         file.name)
            opened.write(file.read(), 0)

    def lost(self) -> int:
        return self.guest.complaints()

    def unpack(self, image: str, folder: Path) -> Path:
        """Replays the journal, as a mount would. fsck must then find nothing."""
        raw = folder.with_suffix(".raw")
        raw.write_bytes(self.ceph.read(image, 0, WRITTEN))
        self.lab.run("e2fsck", "-p", "-E", "journal_only", raw)
        checked = self.lab.attempt("e2fsck", "-fn", raw)
        assert checked.returncode == 0, f"fsck of {image}: {checked.stdout}"
        folder.mkdir()
        self.lab.run("debugfs", "-R", f"rdump / {folder}", raw)
        return folder

    def lost_while_off(self) -> int:
        with tempfile.TemporaryDirectory() as scratch:
            data, log = (self.unpack(image, Path(scratch, name)) for image, name in zip(self.images, ("data", "log")))
            logged = {number: crc for number, crc in struct.iter_unpack("<II", (log / "log").read_bytes())}
            files = {int(file.name): zlib.crc32(file.read_bytes()) for file in data.iterdir() if file.name.isdigit()}
        assert logged.keys() <= files.keys() and max(files) <= len(logged) + 1, "the disks' writes are out of order"
        acknowledged = {number for kind, number, _ in self.guest.reports() if kind == "ACK"}
        return self.lost() + len(acknowledged - logged.keys()) + len(logged.items() - files.items())


WORKLOADS = {"light": Blocks, "flat-out": FlatOut, "ext4": Files}
