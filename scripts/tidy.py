"""Runs clang-tidy on every source file that the build knows, at a fraction of the usual cost.

Most of clang-tidy's time goes on library headers. So neighbouring files are read as one translation unit, with private
names that clash renamed. A unit that has passed is not checked again until it changes.
"""

import argparse
import hashlib
import json
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CONFIG = ROOT / ".clang-tidy"
CLANG, TIDY = "clang++-19", "clang-tidy-19"
FILES_PER_UNIT = 16

Flags = tuple[str, ...]


def run(*command: str | Path) -> subprocess.CompletedProcess[str]:
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, errors="replace")


def flags_for_clang(command: str) -> Flags:
    """The flags that change what the code means. The others may be for g++ alone."""
    flags = []
    for word, following in pairwise(shlex.split(command)):
        if word == "-isystem":
            flags += [word, following]
        elif word.startswith(("-I", "-D", "-std=", "-m")):
            flags.append(word)
    return (*flags, "-w")


def neighbours(build: Path) -> list[tuple[list[Path], Flags]]:
    """Batches of files that share a folder and flags, the largest first so that the jobs end together."""
    groups = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        if not (file := Path(entry["file"])).is_relative_to(build):
            groups[file.parent, flags_for_clang(entry["command"])].append(file)
    batches = [
        (sorted(files)[start : start + FILES_PER_UNIT], flags)
        for (_, flags), files in groups.items()
        for start in range(0, len(files), FILES_PER_UNIT)
    ]
    return sorted(batches, key=lambda batch: -sum(file.stat().st_size for file in batch[0]))


def write_unit(unit: Path, files: list[Path], clashing: Collection[str] = ()) -> None:
    """Each file gets its own spelling of the clashing names. Headers come first, so that they keep theirs."""
    lines = [
        line for file in files for line in re.findall(r'^#include (?:<.+>|".+\.h")', file.read_text(), re.MULTILINE)
    ]
    lines = list(dict.fromkeys(lines))
    for k, file in enumerate(files):
        lines += [*(f"#define {name} {name}_{k}" for name in clashing), f'#include "{file}"']
        lines += [f"#undef {name}" for name in clashing]
    unit.write_text("\n".join(lines) + "\n")


def findings(files: list[Path], flags: Flags, unit: Path) -> str:
    """What clang-tidy has against these files; empty if nothing. `unit` is a scratch file."""
    clashing: set[str] = set()
    while len(files) > 1:
        write_unit(unit, files, sorted(clashing))
        if not (parsed := run(CLANG, "-fsyntax-only", "-ferror-limit=0", *flags, unit)).returncode:
            break
        if not clashing and (clashing := set(re.findall(r"error: redefinition of '(\w+)'", parsed.stdout))):
            continue
        blamed = set(re.findall(r"^(.+?):\d+:\d+: error:", parsed.stdout, re.MULTILINE))
        apart = [file for file in files[1:] if str(file) in blamed] or files[len(files) // 2 :]
        return findings([file for file in files if file not in apart], flags, unit) + findings(apart, flags, unit)
    done = run(TIDY, "--quiet", f"--config-file={CONFIG}", unit if len(files) > 1 else files[0], "--", *flags)
    return (done.stdout or f"{TIDY} failed on {files[0]}\n") if done.returncode else ""


def check(files: list[Path], flags: Flags, cache: Path) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        write_unit(unit := Path(scratch, "unit.cpp"), files)
        # Every included file in full, with its comments and macros, and no trace of where this clone lies.
        text = run(CLANG, "-E", "-frewrite-includes", *flags, unit).stdout + " ".join(flags)
        text = text.replace(scratch, "").replace(str(ROOT), "")
        tools = run(TIDY, "--version").stdout + CONFIG.read_text() + Path(__file__).read_text()
        passed = cache / hashlib.sha256((tools + text).encode()).hexdigest()
        found = "" if passed.exists() else findings(files, flags, unit)
    if not found:
        passed.touch()
    return found


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the folder with compile_commands.json")
    parser.add_argument("--cache", type=Path, required=True, help="where to note the units that have passed")
    parser.add_argument("--jobs", type=int, default=2)
    args = parser.parse_args()
    args.cache.mkdir(parents=True, exist_ok=True)

    batches, failed = neighbours(args.build.resolve()), False
    with ThreadPoolExecutor(args.jobs) as pool:
        for found in pool.map(lambda batch: check(batch[0], batch[1], args.cache), batches):
            print(found, end="", flush=True)
            failed |= bool(found)
    print(f"clang-tidy: {sum(len(files) for files, _ in batches)} files,", "see above" if failed else "no findings")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
