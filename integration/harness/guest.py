"""A lab guest, and the judgement of its acknowledged writes."""
import os
import re
import signal
import struct
import sys
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Optional
from xml.etree import ElementTree

import libvirt

from .ceph import Ceph
from .lab import ROOT, Lab, until

# As in guest/writer.c.
BLOCK, BLOCKS, STRIDE = 4096, 16384, 7919
WRITTEN = BLOCK * BLOCKS
# Those after `quiet` shorten a boot under emulation.
KERNEL_ARGUMENTS = ("console=ttyS0 quiet nokaslr mitigations=off cryptomgr.notests no_timer_check init_on_alloc=0 "
                    "noreplace-smp acpi=noirq initcall_blacklist=cubictcp_register,crypto_kdf108_init,slab_sysfs_init,"
                    "load_system_certificate_list,tracer_init_tracefs")

libvirt.registerErrorHandler(lambda *_: None, None)


def auth_xml(user: str, secret: str) -> str:
    return f"<auth username='{user}'><secret type='ceph' {secret}/></auth>"


def disk_xml(lab: Lab, image: str, target: str = "vda", *, driver: str = "cache='writeback'",
             inside: Optional[str] = None, beside: Optional[str] = None, extra: str = "") -> str:
    """`inside` replaces the monitors within <source>, and `beside` the <auth> next to it."""
    host, port = lab.env["LAB_MON"].split(":")
    if inside is None:
        inside = f"<host name='{host}' port='{port}'/>"
    if beside is None:
        beside = auth_xml("cinder", f"uuid='{lab.env['LAB_SECRET_UUID']}'")
    bus = "virtio" if target.startswith("vd") else "scsi"
    return f"""<disk type='network' device='disk'>
      <driver name='qemu' type='raw' discard='unmap' {driver}/>{beside}
      <source protocol='rbd' name='{image}'>{inside}</source>
      <target dev='{target}' bus='{bus}'/>{extra}</disk>"""


class Guest:
    skipped = 0
    patience = 60  # seconds, for a boot
    excused = 0  # failed writes that were someone else's doing

    def __init__(self, lab: Lab, name: str, disks: str = "", arguments: str = "", extra: str = "",
                 mib: int = 128) -> None:
        self.lab, self.name, self.host = lab, name, "a"
        self.log: Path = lab.dir / "guests" / f"{name}.log"
        # An emulated guest that rests for 10 ms takes a third of a core, with its OSD's share.
        if os.environ.get("LAB_QUICK") == "1":
            arguments = "rest=40 " + arguments
        scsi = "<controller type='scsi' model='virtio-scsi'/>" if "bus='scsi'" in disks else ""
        self.definition = f"""<domain type='qemu'>
          <name>{name}</name><uuid>{uuid.uuid4()}</uuid>{extra}<memory unit='MiB'>{mib}</memory>
          <os><type arch='x86_64' machine='pc'>hvm</type>
            <kernel>{ROOT}/build/guest/vmlinux</kernel><initrd>{ROOT}/build/guest/initrd</initrd>
            <cmdline>{KERNEL_ARGUMENTS} {arguments}</cmdline></os>
          <features><acpi/></features>
          <devices>{disks}{scsi}
            <serial type='file'><source path='{self.log}' append='on'/></serial>
            <controller type='usb' model='none'/><memballoon model='none'/></devices></domain>"""

    def connection(self, host: Optional[str] = None) -> Any:
        return libvirt.open(self.lab.env[f"LAB_HOST_{(host or self.host).upper()}"])

    def domain(self, host: Optional[str] = None) -> Any:
        return self.connection(host).lookupByName(self.name)

    def define(self, host: Optional[str] = None, xml: Optional[str] = None) -> "Guest":
        self.connection(host).defineXML(xml or self.definition)
        return self

    def start(self) -> "Guest":
        self.domain().create()
        return self.alive()

    def insist_on_start(self, seconds: float = 30, slowest: float = 1,
                        on_refusal: Callable[[str], None] = lambda _: None) -> "Guest":
        """The guard's list follows a move's end within seconds, and a definition may have to be changed first."""
        def started() -> bool:
            try:
                return bool(self.domain().isActive() or self.domain().create() == 0)
            except libvirt.libvirtError as refusal:
                print("   ", refusal, file=sys.stderr)
                on_refusal(str(refusal))
                return False
        until(started, f"{self.name} to be admitted", seconds, slowest)
        return self

    def start_when_admitted(self) -> "Guest":
        return self.insist_on_start().alive()

    def start_paused(self) -> "Guest":
        """Opens the disks, without the seconds that a boot takes."""
        self.domain().createWithFlags(libvirt.VIR_DOMAIN_START_PAUSED)
        return self

    def reboot_hard(self) -> "Guest":
        self.domain().destroy()
        return self.start()

    def migrate(self) -> None:
        """Paused meanwhile: under software emulation, QEMU before 9.0 can miss pages that the guest dirties."""
        self.domain().suspend()
        self.migrate_as_it_is()
        self.domain().resume()

    def migrate_as_it_is(self) -> None:
        other = "b" if self.host == "a" else "a"
        flags = (libvirt.VIR_MIGRATE_LIVE | libvirt.VIR_MIGRATE_PERSIST_DEST
                 | libvirt.VIR_MIGRATE_UNDEFINE_SOURCE | libvirt.VIR_MIGRATE_UNSAFE)
        address = self.lab.env[f"LAB_ADDRESS_{other.upper()}"]
        where = {"migrate_uri": f"tcp://{address}", "listen_address": address}
        self.domain().migrate3(self.connection(other), where, flags)
        self.host = other

    def remove(self) -> None:
        for host in "ab":
            for domain in self.connection(host).listAllDomains():
                if domain.name() != self.name:
                    continue
                if domain.isPersistent():
                    active = domain.isActive()
                    domain.undefineFlags(libvirt.VIR_DOMAIN_UNDEFINE_MANAGED_SAVE
                                         | libvirt.VIR_DOMAIN_UNDEFINE_SNAPSHOTS_METADATA)
                    if not active:
                        continue
                domain.destroy()

    def pid(self) -> int:
        return int((self.lab.dir / f"host-{self.host}/run/qemu/{self.name}.pid").read_text())

    @contextmanager
    def stalled(self) -> Iterator[None]:
        pid = self.pid()
        os.kill(pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    @contextmanager
    def host_down(self) -> Iterator[None]:
        """Kills its agent's two processes, libvirtd and QEMU, and brings the daemons back afterwards."""
        others = [self.pid(), *self.lab.children(f"agent-{self.host}")]
        # Or they would act in the moment between the agent's death and their own.
        for pid in others:
            os.kill(pid, signal.SIGSTOP)
        with self.lab.killed(f"agent-{self.host}", f"libvirtd-{self.host}"):
            for pid in others:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            yield

    def status_file(self) -> Path:
        return self.lab.dir / f"host-{self.host}/run/qemu/{self.name}.xml"

    def state(self) -> str:
        return {1: "running", 3: "paused", 5: "stopped"}[self.domain().state()[0]]

    def ended_by_libvirt(self) -> bool:
        """As it is by a libvirtd that gets QEMU's reply to its dead predecessor."""
        return bool(self.domain().state() == [libvirt.VIR_DOMAIN_SHUTOFF, libvirt.VIR_DOMAIN_SHUTOFF_DAEMON])

    def xml(self, persistent: bool = False, host: Optional[str] = None) -> str:
        flags = libvirt.VIR_DOMAIN_XML_SECURE | (libvirt.VIR_DOMAIN_XML_INACTIVE if persistent else 0)
        return str(self.domain(host).XMLDesc(flags))

    def images(self, persistent: bool = False, host: Optional[str] = None) -> list[str]:
        """Every image that the XML names, overlays and block jobs included."""
        root = ElementTree.fromstring(self.xml(persistent, host))
        return [source.attrib["name"] for source in root.iterfind(".//source[@protocol='rbd']")]

    def console(self) -> str:
        return self.log.read_text(errors="replace").replace("\0", "") if self.log.exists() else ""

    def reports(self) -> list[tuple[str, int, str]]:
        text = self.console()
        found = re.findall(r"^(ACK|ERR|BOOT|READ) (\d+) ?([0-9a-f.]*)$", text[:text.rfind("\n")], re.M)
        return [(kind, int(number), rest) for kind, number, rest in found]

    def count(self, kind: str) -> int:
        return sum(report[0] == kind for report in self.reports())

    def alive(self, more: int = 5) -> "Guest":
        """Waits for further reports."""
        seen = len(self.reports())
        until(lambda: len(self.reports()) >= seen + more, f"{self.name} to go on", self.patience)
        return self

    def complaints(self) -> int:
        """Failed writes, and boots on stale data."""
        found, highest = -self.excused, 0
        for kind, number, _ in self.reports():
            found += kind == "ERR" or (kind == "BOOT" and number < highest)
            if kind == "ACK":
                highest = max(highest, number)
        return found

    def lost_writes(self, ceph: Ceph, image: str) -> int:
        """Acknowledged writes that the image lacks, and the guest's own complaints."""
        reports = self.reports()
        return self.complaints() + self.missing_in(ceph.read(image, self.skipped, WRITTEN), reports)

    def missing_in(self, data: bytes, reports: list[tuple[str, int, str]]) -> int:
        latest = {number * STRIDE % BLOCKS: number for kind, number, _ in reports if kind == "ACK"}
        assert latest, f"{self.name} has acknowledged nothing"
        lost = 0
        for block, number in latest.items():
            content = data[block * BLOCK:(block + 1) * BLOCK]
            found = struct.unpack_from("<Q", content)[0]
            whole = content == content[:8] * (BLOCK // 8)
            lost += not (whole and found >= number and found * STRIDE % BLOCKS == block)
        return lost

    def check_on(self, ceph: Ceph, image: str) -> None:
        """It runs on this image alone, would restart on it, and has lost nothing."""
        assert self.state() == "running"
        assert self.images() == self.images(persistent=True) == [image]
        assert self.alive().lost_writes(ceph, image) == 0
        assert not [one for one in ceph.snapshots(image) if one[0].startswith("poolshift-")]
