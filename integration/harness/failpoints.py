"""Arms the failpoints of the daemons' test builds; tests/failpoints/ describes them."""
from contextlib import contextmanager
from typing import Iterator, Optional

from .lab import AGENTS, COORDINATORS, Lab, until


class Failpoint:
    """One failpoint, armed in every daemon of a role ("agent" or "coordinator"), or in the member of that name."""

    def __init__(self, lab: Lab, role: str, name: str, action: str) -> None:
        self.name, self.action = name, action
        members = {"agent": AGENTS, "coordinator": COORDINATORS}.get(role, [role])
        self.files = [lab.dir / "failpoints" / member / name for member in members]
        self.rearm()

    def rearm(self) -> None:
        """Lets a held thread go on, to be caught again the next time."""
        for file in self.files:
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(self.action)
            file.with_suffix(".hit").unlink(missing_ok=True)

    def hit_by(self) -> Optional[str]:
        for file in self.files:
            if file.with_suffix(".hit").exists():
                for other in self.files:
                    other.unlink(missing_ok=True)
                return file.parent.name
        return None

    def reached(self) -> str:
        """Waits for it, and returns the name of the member that reached it."""
        return until(self.hit_by, f"the failpoint {self.name}")

    def release(self) -> None:
        for file in self.files:
            file.unlink(missing_ok=True)
            file.with_suffix(".hit").unlink(missing_ok=True)


@contextmanager
def armed(lab: Lab, role: str, name: str, action: str = "hold") -> Iterator[Failpoint]:
    failpoint = Failpoint(lab, role, name, action)
    try:
        yield failpoint
    finally:
        failpoint.release()
