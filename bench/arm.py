"""Counts the instructions of one warm call on the stock aarch64 runtime, under qemu."""

import re
import runpy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
PLUGIN = ROOT / "build/release/libcount_instructions.so"
DELEGATE = ROOT / "build/delegate-aarch64/libptec_executorch.so"
CORES = {"a53": "cortex-a53", "a76": "cortex-a76", "a710": "cortex-a710"}


def instructions(pte: Path, inputs: Path, core: str, cache: Path) -> int:
    runtime, qemu = cache / "runtimes/1.6.0-aarch64", cache / "qemu"
    subprocess.run([ROOT / "scripts/install-qemu.sh", qemu], check=True)
    install = ["env", f"PYTHON={sys.executable}", str(ROOT / "scripts/install-runtime.sh")]
    subprocess.run([*install, runtime, "1.6.0", "aarch64"], check=True)
    with tempfile.TemporaryDirectory() as scratch:
        calls, results = Path(scratch, "calls"), Path(scratch, "results")
        calls.write_bytes(packed_call(inputs) * 2)
        emulator: list[str | Path] = [qemu / "bin/qemu-execve-aarch64", "-L", "/usr/aarch64-linux-gnu"]
        emulator += ["-E", f"LD_PRELOAD={DELEGATE}"]
        command = [*emulator, "-cpu", CORES[core], "-plugin", PLUGIN, runtime / "runner", "file", calls, results, pte]
        printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    # There is a mark before each call, and one after it.
    *_, before, after = map(int, re.findall(r"^instructions (\d+)$", printed, re.MULTILINE))
    return after - before


def packed_call(inputs: Path) -> bytes:
    """In the form that the tests' runner reads."""
    import torch

    pack_call = runpy.run_path(str(ROOT / "tests/stock/wire.py"))["pack_call"]
    with np.load(inputs) as file:
        return bytes(pack_call(0, "forward", [torch.from_numpy(array) for array in file.values()]))
