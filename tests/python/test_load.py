"""Calling a model from Python."""

import dataclasses
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ptec
from harness import ROOT, Fn

DIGITS = ROOT / "examples/digits"


def exported(function, *args, **kwargs):
    return torch.export.export(function if isinstance(function, nn.Module) else Fn(function), args, kwargs)


@pytest.fixture(params=["pt2", "pte"])
def load(request, tmp_path):
    def through_program(program):
        return ptec.load(ptec.compile(program, tmp_path / "model.pte").output)

    return ptec.load if request.param == "pt2" else through_program


class Nested(nn.Module):
    def forward(self, x, pair, count, *, table):
        return {"sum": x + pair[0] * count, "rest": [pair[1] - table["b"], (table["a"] / x, None, 3)]}


def test_nesting_is_kept(load):
    x, p, q, a, b = torch.rand(5, 2, 3) + 1
    model = load(exported(Nested(), x, (p, q), 2, table={"a": a, "b": b}))
    want = Nested()(x, (p, q), 2, table={"a": a, "b": b})
    got = model(x, [p, q], 2, table={"b": b, "a": a})
    assert_close(got, want)
    assert (type(got), type(got["rest"]), type(got["rest"][1])) == (dict, list, tuple)
    assert_close(model(x, (p, q), table={"a": a, "b": b}), want)


def test_wrong_calls_are_named():
    x = torch.ones(2)
    table = {"a": x + 1, "b": x + 2}
    model = ptec.load(exported(Nested(), x, (x + 3, x + 4), 2, table=table))
    for args, kwargs, message in [
        ((x, (x, x), 5), {"table": table}, "fixed input count to 2"),
        ((x, (x,), 2), {"table": table}, "a sequence of 2"),
        ((x, (x, x), 2), {"table": {"a": x}}, "must have the keys"),
        ((x, (x, x), 2), {}, "table_a is missing"),
        ((x, (x, x), 2, table), {}, "4 positional"),
        ((x, (x, x), 2), {"table": table, "x": x}, "x twice"),
        (("x", (x, x), 2), {"table": table}, "not str"),
        ((x.numpy() * 1j, (x, x), 2), {"table": table}, "complex64"),
    ]:
        with pytest.raises(TypeError, match=message):
            model(*args, **kwargs)
    with pytest.raises(ptec.Error, match="input x"):
        model(torch.ones(3), (x, x), table=table)


@dataclasses.dataclass
class Span:
    low: torch.Tensor
    high: torch.Tensor


torch.export.register_dataclass(Span, serialized_type_name="tests.Span")


def test_registered_classes():
    x = torch.arange(3.0)
    model = ptec.load(exported(lambda s: Span(s.low - 1, s.high * 2), Span(x, x + 1)))
    assert isinstance(model(Span(x, x)), Span)
    assert model(Span(x.numpy(), x.numpy())).high.tolist() == [0, 2, 4]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16, torch.int64, torch.uint8, torch.bool])
def test_results_are_of_the_kind_given(dtype):
    x = (torch.rand(3, 3) * 9).to(dtype)
    model = ptec.load(exported(lambda x: x.flip(0), x))
    assert_close(model(x), x.flip(0))
    assert_close(model(x.t()), x.t().flip(0))
    array = x.float().numpy() if dtype == torch.bfloat16 else x.numpy()
    np.testing.assert_array_equal(model(array[::-1]), array, strict=True)


@pytest.mark.parametrize("shape", [(), (0, 2), (2,)])
def test_awkward_arrays(shape):
    x = torch.rand(shape, requires_grad=True)
    model = ptec.load(exported(lambda x: x * 2, x))
    assert_close(model(x), x.detach() * 2)
    array = x.detach().numpy().astype(">f4")
    array.flags.writeable = False
    np.testing.assert_array_equal(model(array), array * 2)


def test_inputs_are_not_copied():
    x = np.ones(1 << 20, np.float32)
    model = ptec.load(exported(lambda x: x.sum(), torch.from_numpy(x)))
    tracemalloc.start()
    try:
        assert model(x) == model(torch.from_numpy(x)).item() == x.size
        assert tracemalloc.get_traced_memory()[1] < x.nbytes / 10
    finally:
        tracemalloc.stop()


def test_results_are_the_callers_own():
    x = torch.zeros(2)
    model = ptec.load(exported(Fn(lambda x, w: (x, w), w=torch.ones(2)), x))
    for result in model(x):
        result += 5
    assert [y.tolist() for y in model(x)] == [[0, 0], [1, 1]]


def test_inputs_are_updated_in_place(load):
    model = load(exported(lambda x, y: y.add_(x) * 2, torch.ones(2), torch.ones(2)))
    for y in (torch.ones(2), np.ones(4, np.float32)[::2]):
        assert model(np.ones(2, np.float32), y).tolist() == [4, 4]
        assert y.tolist() == [2, 2]


def test_threads_take_turns():
    one = torch.ones(1 << 16)
    model = ptec.load(exported(Fn(lambda x, total: total.add_(x).mean(), total=one * 0), one))
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: model(one).item(), range(100))) == list(range(1, 101))
    assert model.instance()(one) == 1


def test_an_integer_that_was_exported_as_dynamic():
    class Head(torch.nn.Module):
        def forward(self, x, count):
            return x[:count]

    x = torch.arange(8.0)
    model = ptec.load(torch.export.export(Head(), (x, 3), dynamic_shapes=(None, torch.export.Dim.DYNAMIC)))
    assert torch.equal(model(x, count=5), x[:5])


def test_inspect_and_bench():
    about = ptec.inspect(DIGITS / "model.pt2", graph=True)
    assert (about.inputs[0].type, about.ops["conv"]) == ("f32[360,1,8,8]", 2)
    assert any("conv" in line for line in about.graph)
    timed = ptec.bench(DIGITS / "model.pt2", torch.rand(360, 1, 8, 8), seconds=0, threads=1, profile=True)
    assert (timed.calls, timed.threads) == (3, 1)
    assert any("conv" in step.op for step in timed.profile)
    with pytest.raises(TypeError, match="no option called bound;"):
        ptec.inspect(DIGITS / "model.pt2", bound=3)


def test_errors():
    with pytest.raises(ptec.Error, match="cannot open missing.*\n  help: check the path") as caught:
        ptec.load("missing\x1b.pt2")
    assert "\x1b" not in str(caught.value)
    assert pickle.loads(pickle.dumps(caught.value)).remedy == "check the path and its permissions"
    assert not issubclass(ptec.Bug, ptec.Error)


def test_it_imports_no_torch_and_leaves_signals_alone(tmp_path):
    script = f"""
import sys, numpy as np
sys.path.insert(0, {str(Path(ptec.__file__).parents[1])!r})
import signal
signal.signal(signal.SIGXFSZ, print)
def handled(): return [line for line in open("/proc/self/status") if line.startswith(("SigIgn", "SigBlk"))]
before = handled()
import ptec
x = np.load("images.npz")["arr_0"]
ptec.compile("model.pt2", {str(tmp_path / "model.pte")!r}, quantize="int8", calibrate=[x])
print(ptec.load("model.pt2")(x).shape, "torch" in sys.modules, handled() == before)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=DIGITS, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(360, 10) False True\n", "")
