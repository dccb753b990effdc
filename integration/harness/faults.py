"""Brings the faults of a schedule about, and ends them as an init system or a guest's manager would."""
import contextlib
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path
from typing import Callable, Optional

import libvirt

from .backups import begin_backup, take_snapshot
from .guest import Guest
from .lab import ROOT, Lab, until
from .schedule import LONGEST_SECONDS, Fault

# The other fault of a pair may stand in the way for its whole time.
PATIENCE = LONGEST_SECONDS + 120


class Striker:
    """Looks its targets up beforehand, since an overlay may be there for less than a second."""

    def __init__(self, lab: Lab, guest: Guest, faults: tuple[Fault, ...]) -> None:
        self.lab, self.guest, self.faults = lab, guest, faults
        # The guest could start on the other host only after an operator's `poolshift recover`.
        self.recovered = False
        self.names = {"agent": f"agent-{guest.host}", "libvirtd": f"libvirtd-{guest.host}", "osd": "osd", "mon": "mon"}
        if any(fault.kind.endswith("leader") for fault in faults):
            self.names["leader"] = until(lambda: str(lab.poolshift("fleet", "status", status=None).get("leader", "")),
                                         "a leader")

    def pid(self, target: str) -> Optional[int]:
        """None for a QEMU that the agent has saved, or a libvirtd that it restarts, just now."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, ValueError):
            if target == "qemu":
                return self.guest.pid()
            pid, born = (self.lab.dir / "pid" / self.names[target]).read_text().split()
            # As `lab pid` checks, which is too slow here.
            if Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()[19] == born:
                return int(pid)
        return None

    def signal(self, target: str, number: int) -> Optional[int]:
        with contextlib.suppress(ProcessLookupError):
            if pid := self.pid(target):
                os.kill(pid, number)
                return pid
        return None

    def strike(self) -> list[Fault]:
        """Returns those that have hit, once all have passed."""
        def hits(fault: Fault) -> bool:
            if end := self.begin(fault):
                end()
            return end is not None
        # Each has its own thread, since a neighbour's call may not return until the other fault has passed.
        with ThreadPoolExecutor() as threads:
            return list(compress(self.faults, threads.map(hits, self.faults)))

    def begin(self, fault: Fault) -> Optional[Callable[[], None]]:
        """Returns what ends it."""
        verb, _, target = fault.kind.partition("-")
        if verb == "cut":
            cut = contextlib.ExitStack()
            cut.enter_context(self.lab.cut_off(self.names["agent"]))
            return lambda: self.after(fault, cut.close)
        if verb == "neighbour":
            return self.be_a_neighbour(fault, target)
        if verb == "stall":
            pid = self.signal(target, signal.SIGSTOP)
            return (lambda: self.after(fault, lambda: self.wake(target, pid or 0))) if pid else None
        if verb == "host":
            children = self.lab.children(self.names["agent"])
            self.signal("libvirtd", signal.SIGKILL)
            for pid in children:
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            for part in ("agent", "qemu"):
                self.signal(part, signal.SIGKILL)
            return self.fail_over
        if not self.signal(target, signal.SIGKILL):
            return None
        return self.restart_guest if target == "qemu" else lambda: self.revive(target)

    def be_a_neighbour(self, fault: Fault, deed: str) -> Optional[Callable[[], None]]:
        """It has not hit if libvirt refuses it."""
        with contextlib.suppress(libvirt.libvirtError):
            if deed == "resumes":
                self.guest.domain().resume()
            elif deed == "aborts":
                self.guest.domain().blockJobAbort("vda")
            else:
                end = take_snapshot(self.guest, PATIENCE) if deed == "snapshots" else begin_backup(self.guest)
                return lambda: self.after(fault, end)
            return lambda: None
        return None

    @staticmethod
    def after(fault: Fault, end: Callable[[], None]) -> None:
        time.sleep(fault.seconds)
        end()

    def wake(self, target: str, pid: int) -> None:
        # libvirt may have ended a QEMU meanwhile.
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)
        if target == "osd":
            self.lab.repeer()

    def revive(self, target: str) -> None:
        self.lab.control("kill", self.names[target])
        until(lambda: self.lab.attempt(ROOT / "integration/lab", "start", self.names[target]).returncode == 0,
              f"{self.names[target]} to start", PATIENCE)

    def restart_guest(self) -> None:
        def noticed() -> bool:
            with contextlib.suppress(libvirt.libvirtError):
                return self.guest.state() == "stopped"
            return False
        until(noticed, "libvirt to notice", PATIENCE)
        self.guest.insist_on_start(PATIENCE, 2)

    def fail_over(self) -> None:
        self.guest.host = "b" if self.guest.host == "a" else "a"
        self.guest.insist_on_start(PATIENCE, 2, self.vouch_for_death)
        self.revive("libvirtd")
        self.revive("agent")

    def vouch_for_death(self, refusal: str) -> None:
        if asked := re.search(r"may only be cut off.*`poolshift recover (\w+)`", refusal):
            self.recovered = True
            self.lab.poolshift("recover", asked[1], status=None)
