"""Runs the `console` blocks of the manual, and holds what they print against what the page shows.

Ids, times and numbers may differ, and `...` stands for any lines. An id that a page has shown stands for the real one
in its later commands.
"""
import re
import subprocess
from pathlib import Path
from typing import Optional, Sequence, Union

from .lab import ROOT, Lab

ID = r"(?<![\w.])(?:batch-)?[0-9a-f]{14}\b"
# An id, an image's id or a UUID, or a number with its unit.
VARIES = re.compile(
    rf"{ID}|\b[0-9a-f]{{8,}}(?:-[0-9a-f]+)*\b|\d[\d.:TZ-]*(?: ?[KMGT]?i?B\b|ms\b|[smh](?:\d+[sm])?\b)?")


def shape(line: str) -> str:
    return " ".join(VARIES.sub("#", line).split())


def lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if line.strip()]


def section(path: Union[str, Path], title: str) -> str:
    """With no title, the whole page."""
    page = (ROOT / path).read_text()
    return str(re.findall(rf"(?ms)^#+ {title}\n(.*?)(?=^#+ \w|\Z)", page)[0]) if title else page


def scripts(path: Union[str, Path], title: str = "", language: str = "sh") -> list[str]:
    return re.findall(rf"(?s)```{language}\n(.*?)```", section(path, title))


class Page:
    def __init__(self, lab: Lab, path: str, values: Optional[dict[str, str]] = None, *, title: str = "",
                 through: Sequence[str] = ()) -> None:
        """`values` replace words of the commands and of what they print. `through` is a command that runs the shell."""
        self.lab, self.through, self.ids = lab, through, dict[str, str]()
        self.text = section(path, title)
        for word, value in (values or {}).items():
            self.text = self.text.replace(word, value)
        self.steps = [step.partition("\n")[::2] for block in re.findall(r"```console\n(.*?)```", self.text, re.S)
                      for step in re.split(r"(?m)^\$ ", block)[1:]]

    def follow(self, *statuses: int) -> None:
        """The next commands, one for each exit status."""
        for status in statuses:
            command, shown = self.steps.pop(0)
            command = re.sub(ID, lambda found: self.ids[found[0]], command)
            result = subprocess.run([*self.through, "bash", "-c", command], env=self.lab.env, cwd=self.lab.dir,
                                    text=True, timeout=300, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            assert result.returncode == status and self.matches(lines(shown), lines(result.stdout)), \
                f"$ {command}\n{result.stdout}exited with {result.returncode}, and the page shows:\n{shown}"

    def matches(self, shown: list[str], printed: list[str]) -> bool:
        if not shown:
            return not printed
        if shown[0].strip() == "...":
            return any(self.matches(shown[1:], printed[start:]) for start in range(len(printed) + 1))
        if not printed or shape(shown[0]) != shape(printed[0]) or not self.matches(shown[1:], printed[1:]):
            return False
        self.ids.update(zip(re.findall(ID, shown[0]), re.findall(ID, printed[0])))
        return True

    def finish(self, *statuses: int) -> None:
        self.follow(*statuses)
        assert self.steps == [], "the page has more commands"
