#!/usr/bin/python3
"""Runs clang-tidy on each unit of the build that has not passed with the same contents before."""
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "poolshift-tidy"
TIDY = sys.argv[1]
SETTINGS = subprocess.check_output([TIDY, "--version"]) + (ROOT / ".clang-tidy").read_bytes()


def key(entry: dict[str, str]) -> str:
    """A digest of the settings, the flags, the file and the project's headers that it reads."""
    words = shlex.split(entry["command"])
    flags = words[:words.index("-o")]
    rule = subprocess.check_output([*flags, "-MM", entry["file"]], text=True)
    digest = hashlib.sha256(SETTINGS + " ".join(flags).replace(str(ROOT), "").encode())
    for path in shlex.split(rule.replace("\\\n", " "))[1:]:
        digest.update(Path(path).read_bytes().replace(bytes(ROOT), b""))
    return digest.hexdigest()


def passes(entry: dict[str, str]) -> bool:
    stamp = PASSED / key(entry)
    if not stamp.exists():
        result = subprocess.run(
            [TIDY, "--quiet", "-p", str(BUILD), "--extra-arg=-Wno-unknown-warning-option",
             "--extra-arg=-w", entry["file"]], capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout + result.stderr, flush=True)
            return False
        stamp.touch()
    return True


def uses_its_declarations(file: Path) -> bool:
    """clang-tidy makes this check only in a unit's main file."""
    text = file.read_text()
    unused = [name for name in re.findall(r"(?m)^using [\w:]+::(\w+);", text)
              if not re.search(rf"(?<!::)\b{name}\b", text)]
    if unused:
        print(f"{file}: unused using-declarations: {unused}")
    return not unused


def main() -> int:
    PASSED.mkdir(parents=True, exist_ok=True)
    entries = [entry for entry in json.loads((BUILD / "compile_commands.json").read_text())
               if "/Unity/" in entry["file"] or not Path(entry["file"]).is_relative_to(BUILD)]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(passes, entries))
    print(f"clang-tidy: {sum(results)} of {len(results)} units are clean")
    sources = [file for top in ("agents", "coordinator", "lib", "tests") for file in (ROOT / top).rglob("*.cpp")]
    return 0 if all(results + list(map(uses_its_declarations, sources))) else 1


if __name__ == "__main__":
    sys.exit(main())
