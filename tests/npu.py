"""Takes a model through Qualcomm's compiler, and runs it on their emulator in the stock runtime."""

import json
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from harness import Fn, export_to, mismatch, ptec, run_on_stock_runtime
from stock import QNN_LIBS

# Against float, in dB. Each is some 10 dB under what one small layer gets; in 16a16w, some convolutions
# keep 8-bit weights.
FLOOR_DB = {"fp16": 50, "8a8w": 25, "16a8w": 38, "16a16w": 38, "16a4w": 14, "16a4w-block": 14}


def compile_for_npu(pt2, *flags, libraries=QNN_LIBS):
    """The program's path, and the report."""
    pte, report = pt2.with_suffix(".pte"), pt2.with_suffix(".json")
    done = ptec("compile", pt2, "--backend", "qnn", "--qnn-libs", libraries, "--report", report, *flags)
    assert done.returncode == 0, done.stderr
    return pte, json.loads(report.read_text())


def check_npu(model, *inputs, scheme="fp16", flags=("--require-full",), floor_db=None, more=(), calibrate=True):
    """Asserts that the emulator gives what PyTorch does, and returns the report of the method.

    A function may return a dict, whose keys then name what is wrong. `more` holds the inputs of later calls, which
    are calibrated on as well if `calibrate`.
    """
    __tracebackhide__ = True
    module = (model if isinstance(model, torch.nn.Module) else Fn(model)).eval()
    calls = [inputs, *more]
    with tempfile.TemporaryDirectory() as scratch:
        pt2 = export_to(Path(scratch, "model.pt2"), module, *inputs)
        for k, call in enumerate(calls if calibrate else calls[:1]):
            np.savez(Path(scratch, f"{k}.npz"), *(x.numpy() for x in call))
        pte, report = compile_for_npu(pt2, "--quantize", scheme, "--calibrate", scratch, *flags)
        results = run_on_stock_runtime(pte, calls)
    faults = []
    for k, (call, actual) in enumerate(zip(calls, results, strict=True)):
        with torch.no_grad():
            expected = module(*call)
        names = list(expected) if isinstance(expected, dict) else range(len(actual))
        for name, a, e in zip(names, actual, tree_leaves(expected), strict=True):
            if fault := mismatch(a, e, floor_db or FLOOR_DB[scheme]):
                faults.append(f"call {k}: {name} {fault}\n  got {a.flatten()[:6]}, expected {e.flatten()[:6]}")
    assert not faults, "\n".join(faults)
    return report["methods"][0]
