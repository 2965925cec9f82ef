"""Runs clang-tidy on every translation unit that the build knows.

Most of its time goes on library headers, so it reads the units of the unity build. A unit that has passed is
not checked again until it changes.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
CLANG, TIDY = "clang++-19", "clang-tidy-19"


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


def flags_for_clang(command: str) -> list[str]:
    """The flags that change what the code means. The others may be for g++ alone."""
    flags = []
    for word, following in pairwise(shlex.split(command)):
        if word == "-isystem":
            flags += [word, following]
        elif word.startswith(("-I", "-D", "-std=", "-m")):
            flags.append(word)
    return [*flags, "-w"]


def files_in(unit: Path) -> list[Path]:
    names = re.findall(r'^#include "(.+\.cpp)"', unit.read_text(), re.MULTILINE)
    return [Path(name) for name in names] or [unit]


def units(build: Path) -> list[tuple[Path, list[str]]]:
    """Each with its flags, the largest first so that the jobs end together."""
    entries = json.loads((build / "compile_commands.json").read_text())
    flags = {Path(entry["file"]): flags_for_clang(entry["command"]) for entry in entries}
    united = {file for unit in flags for file in files_in(unit) if file != unit}
    ordered = sorted(flags.keys() - united, key=lambda unit: -sum(file.stat().st_size for file in files_in(unit)))
    return [(unit, flags[unit]) for unit in ordered]


def findings(unit: Path, flags: list[str], cache: Path) -> str:
    """What clang-tidy has against the unit; empty if nothing."""
    # Every included file in full, with its comments and macros, and no trace of where this clone lies.
    text = (run(CLANG, "-E", "-frewrite-includes", *flags, unit).stdout + " ".join(flags)).replace(str(ROOT), "")
    passed = cache / hashlib.sha256((run(TIDY, "--version").stdout + CONFIG.read_text() + text).encode()).hexdigest()
    if not passed.exists() and (done := run(TIDY, "--quiet", f"--config-file={CONFIG}", unit, "--", *flags)).returncode:
        return done.stdout or f"{TIDY} failed on {unit}\n"
    passed.touch()
    return ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where to note the units that have passed")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)

    listed, failed = units(args.build.resolve()), False
    with ThreadPoolExecutor(args.jobs) as pool:
        for found in pool.map(lambda unit: findings(unit[0], unit[1], args.cache), listed):
            print(found, end="", flush=True)
            failed |= bool(found)
    count = sum(len(files_in(unit)) for unit, _ in listed)
    print(f"clang-tidy: {count} files,", "see above" if failed else "no findings")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
