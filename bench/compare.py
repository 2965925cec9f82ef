"""Compares ptec with ExecuTorch's compiler on real models, its engine with others, and its two backends for CPUs.

A case is a folder with model.pt2 and inputs_0.npz; a missing one is exported first. ExecuTorch's program and what it
cost to make are kept there, as peer.pte and peer.json, and so is model.onnx. VERBOSE=1 shows the runtime's log.
"""

import argparse
import json
import multiprocessing
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np

import arm
import engines
import stock

HERE = Path(__file__).resolve().parent
PTEC = os.environ.get("PTEC", HERE.parent / "build/release/ptec")
CACHE = Path(os.environ.get("PTEC_CACHE") or Path.home() / ".cache/ptec")
MODELS = [
    "resnet18",
    "resnet50",
    "mobilenet_v2",
    "mobilenet_v3",
    "convnext",
    "swin",
    "vit",
    "minilm",
    "whisper_encoder",
]
# Of other kinds, for the engine.
FURTHER_MODELS = [
    "deeplab_mobile",
    "densenet121",
    "efficientnet_b0",
    "ghostnet_100",
    "mobilevit_xxs",
    "poolformer_s12",
    "regnety_004",
    "segformer",
    "t5_encoder",
    "wav2vec2",
]
# Each figure's heading, and the factor that gives its unit.
COLUMNS = {
    "compile_s": ("Compile s", 1),
    "compile_bytes": ("Compiler's peak MB", 1e-6),
    "file_bytes": ("File MB", 1e-6),
    "arena_bytes": ("Arena MB", 1e-6),
    "run_bytes": ("Runtime's peak MB", 1e-6),
    "latency_s": ("Latency ms", 1e3),
    "instructions": ("Million Arm instructions", 1e-6),
}
RATIOS = {"compile_s": "Compiles faster by", "latency_s": "Runs faster by", "instructions": "Fewer instructions by"}
Figures = dict[str, float]


def output_of(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return done.stdout


def wall_time(out: Path, *command: str | Path) -> float:
    """The median of five runs that each write `out` afresh, after one that fills the page cache."""
    times = []
    for _ in range(6):
        out.unlink(missing_ok=True)
        start = time.perf_counter()
        output_of(*command)
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def compile_with_ptec(model: Path, pte: Path) -> Figures:
    command = (PTEC, "compile", model, "-o", pte)
    copy, peak = pte.with_name("copy"), pte.with_name("peak")
    # A direct child's peak would start from this process's size, so GNU time goes between.
    output_of("time", "--format=%M", "--output", peak, *command)
    return {
        "compile_bytes": 1024 * int(peak.read_text()),
        "compile_s": wall_time(pte, *command),
        "cp_s": wall_time(copy, "cp", "--reflink=never", model, copy),
    }


def compile_with_peer(case: Path, scratch: Path, again: bool) -> Figures:
    pte, cost = case / "peer.pte", case / "peer.json"
    if again or not pte.exists():
        printed = output_of(sys.executable, HERE / "peer.py", case / "model.pt2", scratch / pte.name)
        cost.write_text(printed.splitlines()[-1])
        shutil.move(scratch / pte.name, pte)
    return dict(json.loads(cost.read_text())) if cost.exists() else {}


def race(ours: Path, theirs: Path, inputs: Path, rounds: int, seconds: float) -> list[Figures]:
    """Runs both programs in alternating rounds, so that a busy machine slows both. The best round counts."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as first, ProcessPoolExecutor(1, spawn) as second:
        sides = [(first, ours), (second, theirs)]
        loads = [process.submit(stock.load, pte, inputs) for process, pte in sides]
        needs, outputs = zip(*(load.result() for load in loads), strict=True)
        if not np.linalg.norm(outputs[0] - outputs[1]) <= 1e-3 * np.linalg.norm(outputs[1]):
            sys.exit(f"the two programs disagree on {inputs}")
        times = [
            [process.submit(stock.time_one_round, seconds).result() for process, _ in sides] for _ in range(rounds)
        ]
    return [
        needs[k] | {"file_bytes": pte.stat().st_size, "latency_s": min(pair[k] for pair in times)}
        for k, (_, pte) in enumerate(sides)
    ]


def inputs_of(case: Path) -> Path:
    if not (inputs := case / "inputs_0.npz").exists():
        output_of(sys.executable, HERE / "models.py", case.name, case)
    return inputs


def race_engines(case: Path, threads: int, rounds: int, seconds: float) -> list[float]:
    """The latency in seconds of ptec's engine, then of each peer: the best of alternating rounds."""
    inputs, model, onnx = inputs_of(case), case / "model.pt2", case / "model.onnx"
    if not onnx.exists():
        output_of(sys.executable, HERE / "engines.py", model, onnx)
    command = (PTEC, "bench", model, inputs, "--threads", str(threads), "--seconds", str(seconds), "--json")
    spawn = multiprocessing.get_context("spawn")
    with ExitStack() as stack:
        peers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in engines.PEERS}
        first, second = (
            peer.submit(engines.load, name, onnx, inputs, threads).result() for name, peer in peers.items()
        )
        if not np.linalg.norm(first - second) <= 1e-3 * np.linalg.norm(second):
            sys.exit(f"{' and '.join(peers)} disagree on {inputs}")
        times = []
        for _ in range(rounds):
            times.append([json.loads(output_of(*command))["median_ms"] / 1e3])
            for peer in peers.values():
                times[-1].append(peer.submit(engines.time_one_round, seconds).result())
                time.sleep(0.2)  # Its idle threads spin for a while, which would slow whoever is next.
    return [min(column) for column in zip(*times, strict=True)]


def measure(case: Path, args: argparse.Namespace) -> tuple[Figures, Figures]:
    inputs = inputs_of(case)
    with tempfile.TemporaryDirectory() as scratch:
        ours = compile_with_ptec(case / "model.pt2", pte := Path(scratch, "ptec.pte"))
        theirs = compile_with_peer(case, Path(scratch), args.lower_again)
        our_run, their_run = race(pte, case / "peer.pte", inputs, args.rounds, args.seconds)
        for figures, program in ((our_run, pte), (their_run, case / "peer.pte")):
            if args.arm != "none":
                figures["instructions"] = arm.instructions(program, inputs, args.arm, CACHE)
    return ours | our_run, theirs | their_run


def number(value: float | None, factor: float = 1) -> str:
    if value is None:
        return "n/a"
    return f"{value * factor:.0f}" if value * factor >= 100 else f"{value * factor:.3g}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def compare_compilers(args: argparse.Namespace) -> None:
    print("Pairs are ptec / ExecuTorch. Both programs run on the stock runtime, with one thread.\n")
    headings = ["Model", "`cp` s", *(heading for heading, _ in COLUMNS.values()), *RATIOS.values()]
    print_row(*headings)
    print_row(*["---"] * len(headings))
    ratios = []
    for name in args.names:
        ours, theirs = measure(args.cases / name, args)
        pairs = [
            f"{number(ours.get(key), unit)} / {number(theirs.get(key), unit)}" for key, (_, unit) in COLUMNS.items()
        ]
        ratios.append({key: theirs[key] / ours[key] for key in RATIOS if key in theirs})
        print_row(name, number(ours["cp_s"]), *pairs, *(number(ratios[-1].get(key)) for key in RATIOS))
    complete = [key for key in RATIOS if all(key in row for row in ratios)]
    means = {key: statistics.geometric_mean(row[key] for row in ratios) for key in complete}
    print_row("geometric mean", *[""] * (1 + len(COLUMNS)), *(number(means.get(key)) for key in RATIOS))


def compare_engines(args: argparse.Namespace) -> None:
    print("Latencies on each engine. The ratio is to the faster peer.\n")
    headings = ["Model", "Threads", *(f"{name} ms" for name in ["ptec", *engines.PEERS]), "Runs faster by"]
    print_row(*headings)
    print_row(*["---"] * len(headings))
    for threads in (1, 2):
        ratios = []
        for name in args.names:
            times = race_engines(args.cases / name, threads, args.rounds, args.seconds)
            ratios.append(min(times[1:]) / times[0])
            print_row(name, str(threads), *(number(latency, 1e3) for latency in times), number(ratios[-1]))
        print_row("geometric mean", str(threads), *[""] * len(times), number(statistics.geometric_mean(ratios)))


def compare_backends(args: argparse.Namespace) -> None:
    print("Pairs are --backend ptec / xnnpack. Both programs run on the stock runtime, with one thread.\n")
    columns = {key: COLUMNS[key] for key in ("latency_s", "run_bytes", "instructions")}
    print_row("Model", *(heading for heading, _ in columns.values()))
    print_row(*["---"] * (1 + len(columns)))
    for name in args.names:
        inputs = inputs_of(args.cases / name)
        with tempfile.TemporaryDirectory() as scratch:
            programs = [Path(scratch, f"{backend}.pte") for backend in ("ptec", "xnnpack")]
            for pte in programs:
                output_of(PTEC, "compile", args.cases / name / "model.pt2", "-o", pte, "--backend", pte.stem)
            sides = race(programs[0], programs[1], inputs, args.rounds, args.seconds)
            for figures, pte in zip(sides, programs, strict=True):
                if args.arm != "none":
                    figures["instructions"] = arm.instructions(pte, inputs, args.arm, CACHE)
        print_row(
            name, *(" / ".join(number(side.get(key), unit) for side in sides) for key, (_, unit) in columns.items())
        )


TABLES = {"compiler": compare_compilers, "engine": compare_engines, "backends": compare_backends}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS, help=f"default: {' '.join(MODELS)}")
    parser.add_argument("--cases", type=Path, required=True, help="the folder that holds the cases")
    parser.add_argument("--lower-again", action="store_true", help="measure ExecuTorch's compiler again")
    parser.add_argument("--only", choices=TABLES, help="print just this table")
    parser.add_argument("--further", action="store_true", help=f"take these instead: {' '.join(FURTHER_MODELS)}")
    parser.add_argument("--arm", choices=[*arm.CORES, "none"], default="a76", help="the core to count instructions on")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each program and round")
    args = parser.parse_args()

    if args.further:
        args.names = FURTHER_MODELS
    for table in [args.only] if args.only else TABLES:
        TABLES[table](args)
        print()


if __name__ == "__main__":
    main()
