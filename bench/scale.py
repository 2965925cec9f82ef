"""Measures how ptec's time and memory grow with the graph, or with the weights, and fails if they grow too fast."""

import argparse
import math
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import exports

PTEC = os.environ.get("PTEC", Path(__file__).resolve().parents[1] / "build/release/ptec")
# They run in a folder that holds these files.
COMMANDS = {
    "compile": "compile model.pt2",
    "portable": "compile model.pt2 -o other.pte --backend portable",
    "report": "compile model.pt2 -o other.pte --report report.html",
    "int8": "compile model.pt2 -o other.pte --quantize int8-static --calibrate inputs.npz",
    "8da4w": "compile model.pt2 -o other.pte --quantize 8da4w --calibrate inputs.npz",
    "run": "run model.pt2 inputs.npz --threads 1",
    "run-pte": "run model.pte inputs.npz --threads 1",
    "inspect": "inspect model.pt2 --graph",
    "inspect-pte": "inspect model.pte --graph",
    "verify": "verify model.pt2 model.pte inputs.npz",
}
MOST_GROWTH = 15  # For ten times the nodes.
MOST_BYTES = 1e9
STACK_BYTES = 1 << 20


class Cost(NamedTuple):
    seconds: float
    peak_bytes: int


def measure(command: str, folder: Path, timeout: int) -> Cost:
    """CPU time and peak resident memory. `timeout` is in CPU seconds."""

    def limit() -> None:
        resource.setrlimit(resource.RLIMIT_STACK, (STACK_BYTES, STACK_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (timeout, timeout))

    # A direct child's peak would start from this process's size, so GNU time goes between.
    line = ["time", "--format=%M", "--output=peak", os.path.abspath(PTEC), *command.split()]
    with subprocess.Popen(line, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=limit) as run:
        log = run.stderr.read().decode() if run.stderr else ""
        _, status, usage = os.wait4(run.pid, 0)
    peak = (folder / "peak").read_text()
    if status:
        sys.exit(f"ptec {command} failed:\n{log}{peak.splitlines()[0]}")
    return Cost(usage.ru_utime + usage.ru_stime, 1024 * int(peak))


def grows_slowly(graph: str, args: argparse.Namespace, scratch: Path) -> bool:
    folders = {nodes: scratch / str(nodes) for nodes in args.nodes}
    for nodes, folder in folders.items():
        folder.mkdir(exist_ok=True)
        np.savez(folder / "inputs.npz", *exports.write(graph, nodes, folder / "model.pt2"))
        if any("model.pte" in COMMANDS[name] for name in args.commands):
            measure(COMMANDS["compile"], folder, args.timeout)
    passed = True
    for name in args.commands:
        # Sizes take turns, so that a busy spell on the machine falls on them alike.
        rounds = [
            [measure(COMMANDS[name], each, args.timeout) for each in folders.values()] for _ in range(args.rounds)
        ]
        row, cells = [sorted(costs)[args.rounds // 2] for costs in zip(*rounds, strict=True)], []
        for k, cost in enumerate(row):
            cells.append(f"{cost.seconds:.3f} s, {cost.peak_bytes / 1e6:.0f} MB")
            if k > 0:
                growth = [now / before for now, before in zip(cost, row[k - 1], strict=True)]
                fits = max(growth) <= MOST_GROWTH ** math.log10(args.nodes[k] / args.nodes[k - 1])
                cells[-1] += f" (x{growth[0]:.1f}, x{growth[1]:.1f}{'' if fits else ', TOO MUCH'})"
                passed &= fits
        print(f"| {graph} | {name} | {' | '.join(cells)} |", flush=True)
    return passed


def streams_weights(timeout: int, folder: Path) -> bool:
    """Kernels' constants come first in a program, so tables fill its first 4 GiB and more. XNNPACK's weights follow."""
    import torch
    from executorch.runtime import Runtime

    width, tables, layers = 4096, 72, 56
    e = exports.Export(folder / "model.pt2")
    # Each weight is another window on these, so that no two are equal.
    numbers = e.noise(width + 1, width).ravel()
    windows = (numbers[k : k + width * width].reshape(width, width) for k in range(tables + layers))
    index, x = e.input(np.array([width - 1])), e.input(expected := e.noise(1, width))
    for k, data in enumerate(windows):
        if k < tables:
            x, expected = e.op("add.Tensor", x, other=e.lookup(e.weight(data), index)), expected + data[-1]
        else:
            x, expected = e.linear(x, e.weight(data)), expected @ data.T
    e.finish([x])

    cost = measure(COMMANDS["compile"], folder, timeout)
    (folder / "model.pt2").unlink()
    size = (folder / "model.pte").stat().st_size
    print(f"{size / 1e9:.2f} GB compiled in {cost.seconds:.1f} s, with a peak of {cost.peak_bytes / 1e6:.0f} MB")
    program = Runtime.get().load_program(folder / "model.pte")
    method = program.load_method("forward")
    actual = method.execute([torch.from_numpy(sample) for sample in e.samples])[0].numpy()
    decibels = 20 * math.log10(np.linalg.norm(expected) / np.linalg.norm(actual - expected))
    print(f"on the stock runtime, its output has {decibels:.0f} dB of signal to noise against NumPy")
    return size > 8e9 and cost.peak_bytes < MOST_BYTES and decibels > 80


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=exports.GRAPHS, default=["deep", "wide"])
    parser.add_argument("--commands", nargs="+", choices=COMMANDS, default=["compile"])
    parser.add_argument("--nodes", nargs="+", type=int, default=[2_000, 20_000, 200_000])
    parser.add_argument("--rounds", type=int, default=3, help="runs of each command, of which the median counts")
    parser.add_argument("--timeout", type=int, default=120, help="CPU seconds for each run")
    parser.add_argument("--weights", action="store_true", help="try 8 GiB of weights instead; needs 18 GB in $TMPDIR")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if args.weights:
            sys.exit(not streams_weights(args.timeout, Path(scratch)))
        print(f"| Graph | Command | {' | '.join(f'{nodes:,} nodes' for nodes in args.nodes)} |")
        print("|---" * (2 + len(args.nodes)) + "|")
        failed = [graph for graph in args.graphs if not grows_slowly(graph, args, Path(scratch))]
    sys.exit(f"too much growth for {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
