"""Fuzzes each parser for some CPU minutes, and prints how many of its lines were reached.

    fuzz.py BUILD [TARGET ...] [--minutes N] [--jobs N]

BUILD is the `fuzz` preset's folder. The corpora grow in BUILD/corpus, and findings are left in BUILD/findings.
"""

import argparse
import json
import os
import re
import resource
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from seeds import LARGEST, ROOT, write_seeds

# The files under src/ that make up each target's parser.
PARSERS = {
    "zip": ["formats/zip.cpp"],
    "pickle": ["formats/pickle.cpp", "formats/torch_save.cpp"],
    "npz": ["formats/samples/npz.cpp"],
    "safetensors": ["formats/safetensors.cpp"],
    "config": ["formats/checkpoint/*config.cpp", "formats/checkpoint/settings.cpp"],
    "sizes": ["formats/pt2/sympy.cpp", "import/symbols.cpp"],
    "export": [
        *(f"formats/pt2/{name}.cpp" for name in ("graph", "json", "origin")),
        *(f"import/{name}.cpp" for name in ("call", "control_flow", "import", "nodes", "scope", "aten/*")),
    ],
    "program": ["formats/pte/read.cpp", "import/pte/[kmpr]*.cpp"],
    "payload": ["formats/pte/xnn_read.cpp", "backends/xnnpack/read_back.cpp"],
    "partition": ["delegate/*.cpp", "engine/fixed_schedule.cpp"],
    "statistics": ["quant/statistics*.cpp"],
    "text": ["ir/parse*.cpp"],
}
# This build's limits are a 1,024th of the product's, so no input has a right to more than this.
CAPS = ["-timeout=10", "-malloc_limit_mb=256", "-rss_limit_mb=2048", f"-max_len={LARGEST}"]


def inputs_of(build: Path, target: str) -> list[Path]:
    return [build / "corpus" / target, *ROOT.glob(f"tests/fixtures/findings/{target}")]


def coverage(build: Path, target: str) -> str:
    """From a replay of the corpus, as a fuzzer that is stopped writes no profile."""
    raw, merged = build / f"{target}.profraw", build / f"{target}.profdata"
    settings = os.environ | {"PTEC_FUZZ": target, "LLVM_PROFILE_FILE": str(raw)}
    replay = [
        build / "fuzzer",
        *CAPS,
        "-runs=0",
        f"-artifact_prefix={build}/findings/{target}/",
        *inputs_of(build, target),
    ]
    subprocess.run(replay, env=settings, stderr=subprocess.DEVNULL, check=True)
    subprocess.run(["llvm-profdata-19", "merge", "-sparse", raw, "-o", merged], check=True)
    files = [path for pattern in PARSERS[target] for path in (ROOT / "src").glob(pattern)]
    export = ["llvm-cov-19", "export", "-summary-only", f"-instr-profile={merged}", build / "fuzzer", *files]
    lines = json.loads(subprocess.check_output(export))["data"][0]["totals"]["lines"]
    return f"{lines['percent']:.0f}% of {lines['count']} lines"


def fuzz(build: Path, target: str, minutes: float) -> bool:
    corpus, findings, log = build / "corpus" / target, build / "findings" / target, build / f"{target}.log"
    for folder in (corpus, findings):
        folder.mkdir(parents=True, exist_ok=True)
    command = [
        build / "fuzzer",
        *CAPS,
        "-print_final_stats=1",
        f"-artifact_prefix={findings}/",
        *inputs_of(build, target),
    ]
    settings = {"PTEC_FUZZ": target, "LLVM_PROFILE_FILE": os.devnull}
    with log.open("w") as output, subprocess.Popen(command, env=os.environ | settings, stderr=output) as fuzzer:
        # libFuzzer's own limit is on the clock, which says little on a busy machine.
        resource.prlimit(fuzzer.pid, resource.RLIMIT_CPU, (round(60 * minutes), resource.RLIM_INFINITY))
    if fuzzer.returncode:
        print(f"{target:12} FAILED: see {log} and {findings}", flush=True)
        return False
    [*_, runs] = re.findall(r"number_of_executed_units: (\d+)", log.read_text(errors="replace"))
    print(f"{target:12} {int(runs):11,} inputs, {coverage(build, target)}", flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("build", type=Path)
    parser.add_argument("targets", nargs="*", default=list(PARSERS), metavar="TARGET", help=", ".join(PARSERS))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--jobs", type=int, default=1)
    args = parser.parse_args()
    if unknown := set(args.targets) - set(PARSERS):
        parser.error(f"no such target: {', '.join(unknown)}")
    build = args.build.resolve()
    if not (build / "corpus").exists():
        write_seeds(build, os.environ["PTEC"])
    with ThreadPoolExecutor(args.jobs) as pool:
        return not all(list(pool.map(lambda target: fuzz(build, target, args.minutes), args.targets)))


if __name__ == "__main__":
    sys.exit(main())
