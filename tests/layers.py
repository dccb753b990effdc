#!/usr/bin/python3
"""Checks that each folder includes only the headers of the folders that it may use."""
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ADAPTERS = "ceph config http hypervisor program trust"
# Each may also use itself, `support` and `model`. docs/architecture.md draws this.
MAY_USE = {
    "cutover": "",
    "ceph": "config",
    "config": "trust",
    "http": "trust",
    "hypervisor": "",
    "program": "config http trust",
    "trust": "",
    "agents/guard": "hypervisor",
    "agents/host": f"agents/guard cutover {ADAPTERS}",
    "coordinator/records": "cutover trust",
    "coordinator/journal": "coordinator/records trust",
    "coordinator/fleet": "coordinator/records coordinator/journal cutover config http trust",
    "coordinator/purge": "coordinator/records coordinator/journal",
    "coordinator/audit": "coordinator/records coordinator/journal coordinator/fleet config",
    "coordinator/move": "coordinator/records coordinator/journal coordinator/fleet cutover config",
    "coordinator/batch": "coordinator/records coordinator/journal coordinator/fleet coordinator/move config",
    "coordinator/server": "coordinator/records coordinator/journal coordinator/fleet coordinator/purge "
                          f"coordinator/audit coordinator/move coordinator/batch {ADAPTERS}",
    "coordinator/cli": "coordinator/cli/direct coordinator/records config http program trust",
    "coordinator/cli/direct": "coordinator/cli coordinator/records coordinator/journal coordinator/fleet "
                              f"coordinator/audit {ADAPTERS}",
    "support": "",
    "model": "",
}


def folder_of(path: str) -> str:
    path = re.sub(r"^(lib|include/poolshift|poolshift)/", "", path)
    return max((folder for folder in MAY_USE if path.startswith(folder + "/")), key=len)


def main() -> int:
    faults = 0
    for top in ("agents", "coordinator", "include", "lib"):
        for file in sorted((ROOT / top).rglob("*.[ch]pp")):
            own = folder_of(str(file.relative_to(ROOT)))
            allowed = {own, "support", *MAY_USE[own].split()} | ({"model"} if own != "support" else set())
            for header in re.findall(r'#include "(\S+\.hpp)"', file.read_text()):
                if folder_of(header) not in allowed:
                    print(f"{file.relative_to(ROOT)}: {own} may not include {header}")
                    faults += 1
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
