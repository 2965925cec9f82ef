"""`--on executorch`. Each use starts a Python that imports PyTorch, so a test covers much in few of them."""

import json
import sys
from importlib import metadata

import numpy as np
import pytest
import torch
from torch import nn

from checkpoints import tiny_checkpoint
from harness import Fn, export_to, ptec
from stock import QNN_LIBS

ON = ("--on", "executorch")
STOCK = {"name": "executorch", "release": metadata.version("executorch"), "weight_cache": True, "emulator": False}


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("PTEC_PYTHON", sys.executable)


def compiled(pt2, *flags):
    done = ptec("compile", pt2, *flags)
    assert done.returncode == 0, done.stderr
    return pt2.with_suffix(".pte")


def result_of(*args, status=0):
    done = ptec(*args, "--json")
    assert done.returncode == status, done.stdout + done.stderr
    return json.loads(done.stdout)


def with_bytes_replaced(pte, old, new):
    assert old in pte.read_bytes()
    pte.write_bytes(pte.read_bytes().replace(old, new))
    return pte


@pytest.fixture
def linear(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", nn.Linear(32, 8), torch.randn(2, 32))
    return pt2, compiled(pt2)


def test_verify_says_what_ran_the_program(linear):
    assert "ran on ptec's engine" in ptec("verify", *linear).stdout
    assert "ran on ptec's engine" in ptec("compile", linear[0], "--verify").stdout
    assert result_of("verify", *linear)["ran_on"]["name"] == "ptec"
    # A .ptd of an earlier compile lies beside it, with the same keys.
    compiled(linear[0], "--weights", linear[0].with_suffix(".ptd"))
    done = ptec("verify", linear[0], compiled(linear[0]), *ON)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"ran on ExecuTorch {STOCK['release']} with XNNPACK's weight cache on" in done.stdout


def test_every_kind_of_input_and_output_goes_there_and_back(tmp_path):
    dtypes = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
    dtypes += [torch.float16, torch.bfloat16, torch.float32, torch.float64]

    def model(image, rows, each, empty, count, gain, flag, nothing, conv, total):
        rows.mul_(gain)
        total.add_(rows.sum() * count)
        return conv(image), total.clone(), [x.flip(0) for x in each], empty + 1, rows.shape[0] * 2, 7, None

    image = torch.randn(1, 3, 6, 5).contiguous(memory_format=torch.channels_last)
    each = [torch.arange(6).reshape(3, 2).to(dtype) for dtype in dtypes]
    inputs = (image, torch.randn(4, 3), each, torch.zeros(0, 2), 3, 0.1, True, None)
    shapes = (None, {0: torch.export.Dim("n", max=9)}, [None] * len(each), *[None] * 5)
    module = Fn(model, conv=nn.Conv2d(3, 4, 3), total=torch.ones(()))
    pt2 = export_to(tmp_path / "m.pt2", module, *inputs, dynamic_shapes=shapes)
    result = result_of("verify", pt2, compiled(pt2, "--weights", tmp_path / "m.ptd"), *ON)
    assert (result["ran_on"], len(result["calls"])) == (STOCK, 3)


def test_run_takes_a_method_with_weights_apart_and_keeps_its_state(tmp_path):
    first = export_to(tmp_path / "a.pt2", lambda x: x * 2, torch.ones(2))
    second = export_to(
        tmp_path / "b.pt2",
        Fn(lambda x, total, w: total.add_(x) * w, total=torch.ones(2), w=torch.tensor([1.0, 2])),
        torch.ones(2),
    )
    files = ("-o", tmp_path / "m.pte", "--weights", tmp_path / "m.ptd")
    assert ptec("compile", f"twice={first}", f"add={second}", *files, "--backend", "portable").returncode == 0
    np.save(x := tmp_path / "x.npy", np.float32([1, 2]))
    result = result_of("run", tmp_path / "m.pte", x, x, "--method", "add", *ON)
    assert [call["outputs"][0]["values"] for call in result["calls"]] == [[2, 6], [3, 10]]
    assert result["ran_on"] == STOCK


def test_a_quantized_language_model_is_timed_in_phases(tmp_path):
    tiny_checkpoint(tmp_path)
    assert ptec("compile", tmp_path, "--quantize", "8da4w", "-o", tmp_path / "m.pte").returncode == 0
    result = result_of("bench", tmp_path / "m.pte", "--threads", 1, "--seconds", 0, "--generate", 4, *ON)
    assert (result["ran_on"], result["threads"], result["decode"]["tokens"]) == (STOCK, 1, 4)
    assert min(result["median_ms"], result["load_ms"], result["prefill"]["tokens_per_second"]) > 0


def test_a_program_for_the_npu_runs_on_the_emulator(linear):
    libraries = ("--qnn-libs", QNN_LIBS)
    result = result_of("verify", linear[0], compiled(linear[0], "--backend", "qnn", *libraries), *libraries, *ON)
    assert result["ran_on"] == STOCK | {"emulator": True}
    assert "not compared: those for the NPU" in " ".join(result["notes"])


def test_a_kernel_needs_only_to_be_in_the_stock_runtime(tmp_path):
    x, weight, scales = torch.randn(2, 3), torch.randint(-9, 9, (3, 4), dtype=torch.int8), torch.rand(3)
    schema = "mixed_mm{}(Tensor x, Tensor weight, Tensor scales, Tensor? zero_points{}) -> Tensor{}"
    # A name of its own, as ExecuTorch defines the real one on import.
    with torch.library._scoped_library("quantized_decomposex", "FRAGMENT") as library:
        library.define(schema.format("", "", ""))
        library.impl("mixed_mm", lambda x, w, s, _: x @ (w * s[:, None]), "CompositeExplicitAutograd")
        model = Fn(lambda x, w, s: torch.ops.quantized_decomposex.mixed_mm(x, w, s, None), w=weight, s=scales)
        pt2 = export_to(tmp_path / "m.pt2", model, x)
    pte = compiled(pt2, "--custom-op", "quantized_decomposex::" + schema.format(".out", ", *, Tensor(a!) out", "(a!)"))
    np.save(inputs := tmp_path / "x.npy", x)
    error = result_of("run", pte, inputs, *ON, status=1)["error"]
    assert "does not load" in error["message"] and "quantized_decomposex::mixed_mm" in str(error)

    with_bytes_replaced(pte, b"decomposex", b"decomposed")
    assert ptec("run", pte, inputs).returncode == 1
    (output,) = result_of("run", pte, inputs, *ON)["calls"][0]["outputs"]
    torch.testing.assert_close(torch.tensor(output["values"]).view(2, 4), x @ (weight * scales[:, None]))


def test_a_runtime_that_aborts_is_a_failed_verification_or_a_refusal(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", torch.add, torch.randn(3), torch.randn(3))
    # This kernel has as many arguments, but its second is a number.
    pte = with_bytes_replaced(compiled(pt2, "--backend", "portable"), b"aten::add", b"aten::any")
    result = result_of("verify", pt2, pte, *ON, status=1)
    assert "its process ended with signal" in result["calls"][0]["outputs"][0]["mismatch"]
    error = result_of("bench", pte, *ON, status=1)["error"]
    assert "its process ended with signal" in error["message"] and error["notes"]


def test_the_engine_names_the_layer_of_a_program_that_fails_on_both(tmp_path):
    make = lambda name: export_to(tmp_path / name, nn.Sequential(nn.Linear(8, 8)), torch.randn(2, 8))
    result = result_of("verify", make("a.pt2"), compiled(make("b.pt2"), "--quantize", "int8-weights"), *ON, status=1)
    assert result["departs"]["module"] == "0" and "the same program fails on ptec's engine too" in result["notes"]


@pytest.mark.parametrize("command", ["verify", "run", "bench"])
@pytest.mark.parametrize("python", ["absent", "bare"])
def test_without_the_runtime_it_refuses_with_a_remedy(linear, tmp_path, monkeypatch, command, python):
    (tmp_path / "bare").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I -S "$@"\n')
    (tmp_path / "bare").chmod(0o755)
    monkeypatch.setenv("PTEC_PYTHON", str(tmp_path / python))
    error = result_of(command, *(linear if command == "verify" else linear[1:]), *ON, status=1)["error"]
    assert str(tmp_path / python) in error["message"] and "pip install executorch" in error["help"]


def test_what_the_runtime_cannot_do_is_refused_with_a_remedy(linear):
    pt2, pte = linear
    for args in (["run", pt2], ["bench", pt2], ["run", pt2, "--quantize", "int8-weights"]):
        assert "ptec compile" in result_of(*args, *ON, status=1)["error"]["help"]
    assert result_of("verify", pt2, pt2, *ON, status=1)["error"]["help"]
    assert "--profile" in result_of("bench", pte, "--profile", *ON, status=1)["error"]["help"]
    compiled(pt2, "--weights", pt2.with_name("elsewhere.ptd"))
    assert "--weights" in result_of("verify", pt2, pte, *ON, status=1)["error"]["help"]
    assert ptec("run", pte, "--on", "phone").returncode == 2
