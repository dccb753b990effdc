"""What a chaos run does, all of it drawn from its seed."""
import random
from dataclasses import dataclass

# Each with its weight, and with what it strikes: two that strike the same are never paired.
KINDS = {
    "kill-agent": (20, {"agent"}), "kill-libvirtd": (12, {"libvirtd"}), "kill-leader": (8, {"leader"}),
    "kill-osd": (3, {"osd"}), "kill-qemu": (8, {"qemu"}), "host-death": (8, {"agent", "libvirtd", "qemu", "network"}),
    "stall-leader": (6, {"leader"}), "stall-agent": (8, {"agent"}), "stall-libvirtd": (6, {"libvirtd"}),
    "stall-qemu": (6, {"qemu"}), "stall-osd": (4, {"osd"}), "stall-mon": (4, {"mon"}), "cut": (7, {"network"}),
    **{f"neighbour-{deed}": (5, {"libvirtd", "qemu"}) for deed in ("resumes", "aborts", "snapshots", "backs-up")}}
LONGEST_SECONDS = 60


@dataclass(frozen=True)
class Fault:
    kind: str
    # Of a stall, a cut, or a neighbour's backup or snapshot.
    seconds: float

    def __str__(self) -> str:
        return f"{self.kind} {self.seconds:.1f} s" if self.seconds else self.kind


@dataclass(frozen=True)
class Blow:
    """One fault, or two at once."""
    faults: tuple[Fault, ...]
    awaits_overlay: bool
    delay: float


@dataclass(frozen=True)
class Move:
    method: str
    # Only its data pool changes.
    in_place: bool
    blows: tuple[Blow, ...]


class Schedule:
    """Any twelve seeds in a row have each workload on fast and on slow OSDs, the first two with one disk and more."""

    def __init__(self, seed: int, kinds: list[str]) -> None:
        self._random, self._kinds = random.Random(seed), kinds
        self.workload = ("light", "flat-out", "ext4")[seed % 3]
        self.disks = 2 if self.workload == "ext4" else (1, self._random.randint(2, 4))[seed // 3 % 2]
        self.slow_ms = 20 if seed // 6 % 2 else 0

    def next_move(self) -> Move:
        method = "mirror" if self._random.random() < 0.15 else "precopy"
        in_place = self._random.random() < 0.25 and method == "precopy"
        # One in three has a single fault, so that the rate of those that need a person can be told.
        if self._random.random() < 1 / 3:
            return Move(method, in_place, (self._blow(1),))
        return Move(method, in_place, tuple(self._blow(2 if self._random.random() < 0.25 else 1)
                                            for _ in range(self._random.randint(2, 6))))

    def _blow(self, count: int) -> Blow:
        faults: list[Fault] = []
        kinds = self._kinds
        while kinds and len(faults) < count:
            kind = self._random.choices(kinds, [KINDS[one][0] for one in kinds])[0]
            # Most are short, and one in eleven outlasts the 30 s of Ceph's watches.
            seconds = LONGEST_SECONDS ** (self._random.random() ** 2)
            faults.append(Fault(kind, seconds if kind.startswith(("stall", "cut", "neighbour")) else 0))
            kinds = [one for one in kinds if not KINDS[one][1] & KINDS[kind][1]]
        return Blow(tuple(faults), self._random.random() < 0.8, self._random.uniform(0, 0.4 * self.disks))
