"""A pytest plugin that shares tests out among several labs, by how long they were measured to take."""
import fcntl
import json
from collections import defaultdict
from pathlib import Path
from typing import Iterator

import pytest

# The mean seconds of a test in each file. The tests of the soak are listed apart.
TIMES = Path(__file__).with_name("times.json")
UNMEASURED_SECONDS = 10
# A file's tests stay together, since they share guests. Only one with many cases is cut into parts.
MOST_TOGETHER = 40

measured: dict[str, list[float]] = defaultdict(list)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--share", metavar="K/N", help="run the Kth of N shares that take about equally long")
    parser.addoption("--measure", action="store_true", help=f"write the tests' times into {TIMES.name}")


def kind_of(item: pytest.Item) -> str:
    return item.nodeid.partition("::")[0] + (" soak" if item.get_closest_marker("soak") else "")


def parts_of(items: list[pytest.Item]) -> Iterator[list[pytest.Item]]:
    by_file = defaultdict(list)
    for item in items:
        by_file[item.path].append(item)
    for tests in by_file.values():
        for first in range(0, len(tests), MOST_TOGETHER):
            yield tests[first:first + MOST_TOGETHER]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    if not config.option.share:
        return
    own, count = map(int, config.option.share.split("/"))
    times = json.loads(TIMES.read_text())

    def seconds(tests: list[pytest.Item]) -> float:
        return float(sum(times.get(kind_of(test), UNMEASURED_SECONDS) for test in tests))

    shares: list[list[pytest.Item]] = [[] for _ in range(count)]
    for part in sorted(parts_of(items), key=seconds, reverse=True):
        min(shares, key=seconds).extend(part)
    items[:] = [item for item in items if item in shares[own - 1]]


def pytest_runtest_makereport(item: pytest.Item, call: "pytest.CallInfo[None]") -> None:
    if call.when == "setup":
        measured[kind_of(item)].append(0)
    measured[kind_of(item)][-1] += call.duration


def pytest_sessionfinish(session: pytest.Session) -> None:
    if not session.config.option.measure:
        return
    with TIMES.open("r+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        times = json.load(file) | {kind: round(sum(each) / len(each), 1) for kind, each in measured.items()}
        file.seek(0)
        file.truncate()
        file.write(json.dumps(times, indent=0, sort_keys=True) + "\n")
