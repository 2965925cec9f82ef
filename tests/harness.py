"""Takes a model through ptec and lets PyTorch and the stock ExecuTorch runtime judge the result.

def test_softmax():
    check(lambda x: x.softmax(-1), torch.randn(2, 5), delegated=True)
"""

import copy
import os
import re
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
from torch.utils._pytree import tree_leaves

from stock import NEWEST, ROOT, RUNTIMES, TIMEOUT_S, Stock, ending, needs_delegate

PTEC = os.environ.get("PTEC", ROOT / "build/release/ptec")
ROUTES = ("xnnpack", "portable", "ptec", "engine")
# The least signal-to-noise ratio against PyTorch, in dB. Other dtypes must be equal.
FLOOR_DB = {torch.float64: 80, torch.float32: 80, torch.float16: 30, torch.bfloat16: 30}

_unsafe_reset_threadpool(1)


class Fn(torch.nn.Module):
    """A function as a module. Each part (a module, parameter or buffer) is passed to it by name, after the inputs."""

    def __init__(self, function, **parts):
        super().__init__()
        self.function, self.parts = function, list(parts)
        for name, part in parts.items():
            if isinstance(part, torch.Tensor) and not isinstance(part, torch.nn.Parameter):
                self.register_buffer(name, part)
            else:
                setattr(self, name, part)

    def forward(self, *inputs, **kwargs):
        return self.function(*inputs, **kwargs, **{name: getattr(self, name) for name in self.parts})


@dataclass
class Census:
    """What a program's first method asks of the runtime."""

    delegate_calls: int
    kernels: Counter  # Calls by name, such as "aten::add". The checks on the inputs' sizes are left out.
    arena_bytes: int


def ptec(*args, **options):
    """The completed process, whatever its status. Options go to subprocess.run."""
    return subprocess.run([PTEC, *map(str, args)], capture_output=True, text=True, timeout=TIMEOUT_S, **options)


def export_to(path, model, *inputs, kwargs=None, dynamic_shapes=None, decompose=False):
    """Saves a module or function as a .pt2, in Core ATen ops if `decompose`, and returns the path."""
    if dynamic_shapes is not None and (isinstance(model, Fn) or not isinstance(model, torch.nn.Module)):
        # To export, all of Fn's positional inputs are one argument, and all of its keyword inputs another.
        positional, named = tuple(dynamic_shapes[: len(inputs)]), dynamic_shapes[len(inputs) :]
        dynamic_shapes = (positional, dict(zip(kwargs, named, strict=True))) if kwargs else (positional,)
    program = torch.export.export(_module(model), copy.deepcopy(inputs), kwargs, dynamic_shapes=dynamic_shapes)
    torch.export.save(program.run_decompositions() if decompose else program, path)
    return path


def census(pte):
    from executorch.exir._serialize._program import deserialize_pte_binary  # Slow to import, and not always needed.

    plan = deserialize_pte_binary(Path(pte).read_bytes()).program.execution_plan[0]
    calls = [instruction.instr_args for chain in plan.chains for instruction in chain.instructions]
    body = calls[_length_of_input_checks(plan, calls) :]
    kernels = Counter(plan.operators[call.op_index].name for call in body if hasattr(call, "op_index"))
    return Census(sum(hasattr(call, "delegate_index") for call in calls), kernels, sum(plan.non_const_buffer_sizes))


def check(
    model,
    *inputs,
    more=(),
    kwargs=None,
    dynamic_shapes=None,
    flags=(),
    routes=ROUTES,
    decompose=False,
    delegated=None,
    floor_db=None,
    runtimes=RUNTIMES,
):
    """Asserts that every route gives what eager PyTorch gives, with mutated inputs ahead of the outputs.

    A program runs on each of the stock `runtimes`, and then read back on ptec's engine.

    `more` holds the inputs of later calls on the same instance, and `kwargs` goes to every call. `dynamic_shapes` has
    one entry for each input, keyword ones last. `flags` go to `ptec compile`. `delegated` says whether the xnnpack
    program must be one delegate call and nothing else (True), or must call a kernel (False). `floor_db` is for
    quantized graphs, which each backend rounds in its own way.
    """
    __tracebackhide__ = True
    assert delegated is None or "xnnpack" in routes, "`delegated` speaks of the xnnpack route"
    calls = [(call if isinstance(call, tuple | list) else (call,), kwargs or {}) for call in (inputs, *more)]
    flat_calls = [tree_leaves(call) for call in calls]
    with tempfile.TemporaryDirectory() as scratch:
        pt2 = Path(scratch, "model.pt2")
        export_to(pt2, model, *inputs, kwargs=kwargs, dynamic_shapes=dynamic_shapes, decompose=decompose)
        expected = [run_eagerly(_module(model), *call) for call in calls]
        check_export(pt2, flat_calls, expected, flags, routes, delegated, floor_db, runtimes)


def check_export(pt2, flat_calls, expected, flags=(), routes=ROUTES, delegated=None, floor_db=None, runtimes=RUNTIMES):
    """The same for a saved export, and the outputs that each call should give."""
    __tracebackhide__ = True
    failures = []
    for route in routes:
        try:
            if route == "engine":
                _compare_calls(run_on_engine(pt2, flat_calls), expected, True, floor_db)
                continue
            pte = pt2.with_name(f"{route}.pte")
            summary = _succeed("compile", pt2, "-o", pte, "--backend", route, *flags)
            for runtime in runtimes_for(pte, flat_calls, promised(summary, runtimes)):
                actual = [_tensors(outputs) for outputs in runtime.run(pte, flat_calls)]
                _compare_calls(actual, expected, False, floor_db, f"on {runtime}, ")
            if "--custom-op" not in flags:
                _compare_calls(run_on_engine(pte, flat_calls), expected, True, floor_db)
            if route == "xnnpack" and delegated is not None:
                _check_delegation(census(pte), delegated)
        except AssertionError as failure:
            failures.append(f"[{route}] {failure}")
    if failures:
        raise AssertionError("\n".join(failures))


def refused(model, *inputs, match, flags=(), **export_options):
    """Asserts that compiling fails with status 1, a message that matches and no file. Returns the message."""
    with tempfile.TemporaryDirectory() as scratch:
        pt2 = export_to(Path(scratch, "model.pt2"), model, *inputs, **export_options)
        done = ptec("compile", pt2, "-o", pt2.with_suffix(".pte"), *flags)
        assert done.returncode == 1, done.stderr
        assert re.search(match, done.stderr), done.stderr
        assert list(pt2.parent.iterdir()) == [pt2]
    return done.stderr


def run_on_engine(model, calls):
    """The outputs of each call, from `ptec run`. A call is a flat list of inputs."""
    with tempfile.TemporaryDirectory() as scratch:
        files = [Path(scratch, f"inputs_{k}.npz") for k in range(len(calls))]
        for file, call in zip(files, calls, strict=True):
            np.savez(file, *(_widen(tensor).contiguous().numpy(force=True) for tensor in _tensors(call)))
        _succeed("run", model, *files, "-o", scratch)
        return [_read_npz(Path(scratch, f"{k}.npz")) for k in range(len(calls))]


def promised(summary, runtimes):
    """Those of the runtimes that a compile's summary names."""
    oldest = tuple(map(int, re.search(r"for ExecuTorch (\d+)\.(\d+) or later", summary).groups()))
    return [runtime for runtime in runtimes if runtime.version >= oldest]


def runtimes_for(pte, calls, runtimes=RUNTIMES):
    """Those that the program is meant to run on."""
    if needs_delegate(pte):
        return [runtime for runtime in runtimes if runtime.delegate_library] or [Stock(NEWEST)]
    if b"QnnBackend" not in Path(pte).read_bytes():
        return [runtime for runtime in runtimes if runtime.can_pass(calls)]
    # Qualcomm's emulator is for x86, and slow.
    return [runtime for runtime in runtimes if runtime.kind == "x86_64"][-1:] or [Stock(NEWEST)]


def run_on_stock_runtime(pte, calls, name="forward"):
    """The outputs of each call, as tensors, on the last of the runtimes. The others must give much the same."""
    runtimes = runtimes_for(pte, calls)
    *others, last = ([_tensors(outputs) for outputs in each.run(pte, calls, name)] for each in runtimes)
    for other in others:
        # They may round a quantized value either way.
        _compare_calls(other, last, False, floor_db=20)
    return last


def mismatch(actual, expected, floor_db=None):
    """How a tensor differs from PyTorch's, in words, or None if it is right."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return f"is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
    if expected.is_complex():
        return mismatch(torch.view_as_real(actual), torch.view_as_real(expected))
    if not expected.is_floating_point():
        return None if torch.equal(actual, expected) else "has other values"
    floor_db = floor_db or FLOOR_DB[expected.dtype]
    if not all(torch.equal(test(actual), test(expected)) for test in (torch.isnan, torch.isposinf, torch.isneginf)):
        return "has NaNs or infinities in other places"
    actual, expected = (tensor[expected.isfinite()].double() for tensor in (actual, expected))
    if torch.equal(actual, expected):
        return None
    # Scaled so that squares cannot overflow. An answer of all zeros gets a little room.
    scale = expected.abs().max().clamp(min=1e-6)
    db = 20 * torch.log10((expected / scale).norm().clamp(min=1) / ((actual - expected) / scale).norm())
    return None if db >= floor_db else f"has a signal-to-noise ratio of {db:.1f} dB, under {floor_db}"


def _length_of_input_checks(plan, calls):
    """They lead a method, use only prim ops, and each ends in a view of a constant."""
    length = 0
    for k, call in enumerate(calls):
        name = plan.operators[call.op_index].name if hasattr(call, "op_index") else ""
        if not name.startswith(("executorch_prim::", "aten::sym_size")):
            break
        if name.endswith("et_view") and plan.values[call.args[0]].val.data_buffer_idx > 0:
            length = k + 1
    return length


def _module(model):
    return (model if isinstance(model, torch.nn.Module) else Fn(model)).eval()


def _tensors(values):
    """The leaves as tensors. Numbers get the dtypes that NumPy gives them, and None is left out."""
    leaves = [leaf for leaf in tree_leaves(values) if leaf is not None]
    return [x.detach().clone() if isinstance(x, torch.Tensor) else torch.from_numpy(np.array(x)) for x in leaves]


def _widen(tensor):
    return tensor.float() if tensor.dtype == torch.bfloat16 else tensor


def _read_npz(path):
    with np.load(path) as file:
        return [torch.from_numpy(array) for array in file.values()]


def run_eagerly(module, inputs, kwargs):
    inputs, kwargs = copy.deepcopy((inputs, kwargs))
    versions = [(x, x._version) for x in tree_leaves((inputs, kwargs)) if isinstance(x, torch.Tensor)]
    with torch.no_grad():
        outputs = module(*inputs, **kwargs)
    return _tensors(([x for x, version in versions if x._version != version], outputs))


def _succeed(*args):
    if (done := ptec(*args)).returncode:
        raise AssertionError(f"ptec {args[0]} {ending(done.returncode)}:\n{done.stderr}")
    return done.stdout


def _compare_calls(actual_calls, expected_calls, widened, floor_db, where=""):
    for k, (actuals, expecteds) in enumerate(zip(actual_calls, expected_calls, strict=True)):
        if len(actuals) != len(expecteds):
            raise AssertionError(f"{where}call {k} gave {len(actuals)} outputs, not {len(expecteds)}")
        for i, (actual, expected) in enumerate(zip(actuals, expecteds, strict=True)):
            if fault := mismatch(
                actual, _widen(expected) if widened else expected, floor_db or FLOOR_DB.get(expected.dtype)
            ):
                got, wanted = actual.flatten()[:12], expected.flatten()[:12]
                raise AssertionError(f"{where}call {k}, output {i} {fault}\n  got      {got}\n  expected {wanted}")


def _check_delegation(found, delegated):
    if not ((found.delegate_calls == 1 and not found.kernels) if delegated else found.kernels):
        wanted = "one delegate call and no kernels" if delegated else "a kernel call"
        raise AssertionError(f"expected {wanted}, got {found.delegate_calls} delegate calls and {dict(found.kernels)}")
