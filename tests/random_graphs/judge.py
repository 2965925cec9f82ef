"""Judges a random graph's programs, on the stock runtimes, against PyTorch and against ptec's engine."""

import copy
import json
import tempfile
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch.export import Dim
from torch.overrides import TorchFunctionMode

from harness import check_export, mismatch, promised, ptec, run_eagerly, run_on_engine
from random_graphs.program import LARGEST_SIZE
from stock import RUNTIMES

FLAGS = ["--verify-passes", "--bound", str(LARGEST_SIZE)]
# How many times the error of a simulated rounding a program's own may be.
MARGIN = 4
LAYERS = {F.linear, F.conv1d, F.conv2d, F.conv_transpose2d, F.embedding, torch.Tensor.matmul, torch.Tensor.__matmul__}


def judge(program):
    """Raises on a fault. Gives "skipped" if PyTorch could not export it, "quantized" if a layer was, or "float"."""
    eager = program.module()
    expected = [run_eagerly(eager, call, {}) for call in program.calls]
    with tempfile.TemporaryDirectory() as scratch:
        pt2 = Path(scratch, "model.pt2")
        if not export(program, pt2):
            return "skipped"
        if program.scheme:
            return judge_rounded(program, pt2, expected)
        check_export(pt2, program.calls, expected, flags=FLAGS)
        return "float"


def export(program, path):
    """Whether the export gives what the module gives, at every size."""
    shapes = None if program.dynamic_axis is None else (({program.dynamic_axis: Dim.DYNAMIC},) * 2,)
    try:
        exported = torch.export.export(program.module(), copy.deepcopy(program.calls[0]), dynamic_shapes=shapes)
        exported = exported.run_decompositions() if program.decompose else exported
        torch.export.save(exported, path)
        nets = exported.module(), program.module()
        return not any(
            mismatch(*pair)
            for call in program.calls
            for pair in zip(*(net(*copy.deepcopy(call)) for net in nets), strict=True)
        )
    except Exception:
        return False


def judge_rounded(program, pt2, expected):
    pte, report, calls = pt2.with_suffix(".pte"), pt2.with_suffix(".json"), program.calls
    if program.scheme == "f16":
        flags, calls = ["--dtype", "f16"], [[x.half() for x in call] for call in calls]
    else:
        samples = [pt2.with_name(f"{k}.npz") for k in range(len(calls))]
        for path, call in zip(samples, calls, strict=True):
            np.savez(path, *(x.contiguous().numpy() for x in call))
        flags = ["--quantize", program.scheme, "--calibrate", *samples]
    done = ptec("compile", pt2, "--report", report, *FLAGS, *flags)
    assert done.returncode == 0, done.stderr

    results = {"the engine": run_on_engine(pte, calls)}
    for runtime in promised(done.stdout, RUNTIMES):
        results[runtime] = runtime.run(pte, calls, source=program.source)
    allowed = allowed_errors(program, expected)
    for name, actual in results.items():
        for reference, values in (("PyTorch", expected), ("the engine", results["the engine"])):
            for k, (error, limit) in enumerate(zip(errors(actual, values), allowed, strict=True)):
                assert error <= limit, f"output {k} on {name} is {error:.3g} from {reference}, over {limit:.3g}"
    layers = (json.loads(report.read_text())["methods"][0]["quantization"] or {}).get("layers", [])
    return "quantized" if any("bit" in layer["precision"] for layer in layers) else "float"


def errors(actual_calls, expected_calls):
    """For each output, over all the calls."""
    for actual, expected in zip(zip(*actual_calls, strict=True), zip(*expected_calls, strict=True), strict=True):
        assert [x.shape for x in actual] == [x.shape for x in expected]
        yield torch.cat([(a.double() - e.double()).flatten() for a, e in zip(actual, expected, strict=True)]).norm()


def allowed_errors(program, expected):
    """A graph may magnify or cancel rounding errors, so PyTorch runs it a few times with noise of their size."""
    trials = []
    for _ in range(3):
        with Rounding(program.scheme) as rounding:
            net = program.module(after_step=rounding.disturb)
            noisy = [run_eagerly(net, tuple(map(rounding.of_input, call)), {}) for call in program.calls]
        trials.append(list(errors(noisy, expected)))
    sizes = errors([[x * 0 for x in call] for call in expected], expected)
    return [MARGIN * max(each) + 1e-3 * size + 1e-5 for *each, size in zip(*trials, sizes, strict=True)]


class Rounding(TorchFunctionMode):
    """Adds about as much noise as a scheme does, in the places where it may."""

    def __init__(self, scheme):
        super().__init__()
        self.scheme = scheme
        self.weight_levels = 7 if "4" in scheme else 127
        self.rounds_everywhere = scheme in ("f16", "int8", "int8-static")

    def noise(self, x, levels=127):
        step = x.abs() / 1024 if self.scheme == "f16" else x.abs().max() / levels
        return (torch.rand_like(x) - 0.5) * step

    def of_input(self, x):
        return x + self.noise(x) if self.rounds_everywhere else x

    def disturb(self, value):
        if self.rounds_everywhere and value.is_floating_point() and value._base is None:
            # Through `data`, or an input that a step returns would seem to have been written.
            value.data.add_(self.noise(value))

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in LAYERS:
            x, weight, *rest = args
            x = x + self.noise(x) if x.is_floating_point() else x
            args = (x, weight + self.noise(weight, self.weight_levels), *rest)
        return function(*args, **(kwargs or {}))
