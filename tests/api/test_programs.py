"""What goes into a file besides one forward method, and the options that change a model."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401  (stands in for an app's own kernels)
from executorch.runtime import Runtime
from torch import nn
from torch.export import Dim

from harness import Fn, check, export_to, mismatch, ptec, refused, run_on_stock_runtime
from upstream import WITH_LLAMA_KERNELS


def test_methods_share_equal_weights_and_constants_come_back(tmp_path):
    shared, x = nn.Linear(256, 256), torch.randn(3, 256)
    nets = {"encode": nn.Sequential(shared, nn.ReLU()), "decode": nn.Sequential(nn.Tanh(), shared)}
    export_to(tmp_path / "encode.pt2", nets["encode"], x)
    export_to(tmp_path / "decode.pt2", nets["decode"], x, dynamic_shapes=({0: Dim.AUTO},))
    constants = ["--constant", "get_eos_ids=1,2", "--constant", "use_kv_cache=true", "--constant", "rate=0.5"]
    methods = [f"{name}={tmp_path / name}.pt2" for name in nets]
    assert ptec("compile", *methods, *constants, "--bound", "4", "-o", tmp_path / "m.pte").returncode == 0
    assert (tmp_path / "m.pte").stat().st_size < 1.1 * shared.weight.nbytes
    program = Runtime.get().load_program(tmp_path / "m.pte")
    for name, net in nets.items():
        assert mismatch(program.load_method(name).execute([x])[0], net(x).detach()) is None
    found = [program.load_method(name).execute([]) for name in ("get_eos_ids", "use_kv_cache", "rate")]
    assert found == [[1, 2], [True], [0.5]]
    assert "two methods called forward" in ptec("compile", tmp_path / "encode.pt2", tmp_path / "decode.pt2").stderr


@pytest.mark.parametrize("backend", ["xnnpack", "portable"])
def test_weights_in_a_file_of_their_own(tmp_path, backend):
    net, x = nn.Sequential(nn.Embedding(100, 128), nn.Linear(128, 128)), torch.tensor([3, 99])
    model, weights = export_to(tmp_path / "m.pt2", net, x), tmp_path / "m.ptd"
    assert ptec("compile", model, "--weights", weights, "--backend", backend).returncode == 0
    assert (tmp_path / "m.pte").stat().st_size < 0.05 * weights.stat().st_size
    program = Runtime.get().load_program(tmp_path / "m.pte", data_path=weights)
    assert mismatch(program.load_method("forward").execute([x])[0], net(x).detach()) is None


@pytest.mark.parametrize(
    ("function", "flags", "oldest"),
    [
        (lambda x: F.gelu(x, approximate="tanh"), [], "1.0"),
        (lambda x: F.gelu(x, approximate="tanh"), ["--runtime", "1.5"], "1.0"),
        (lambda x: F.gelu(x, approximate="tanh"), ["--runtime", "1.6"], "1.6"),
        (lambda x: x.sin() * x.cos(), [], "1.1"),
        (lambda x: x.sin() * x.cos(), ["--runtime", "1.0"], "1.0"),
    ],
)
def test_an_older_runtime_gets_no_node_that_it_lacks(tmp_path, function, flags, oldest):
    x = torch.randn(50) * 3
    check(function, x, flags=flags, delegated="1.0" not in flags, routes=["xnnpack"])
    assert f"ExecuTorch {oldest} or later" in ptec("compile", export_to(tmp_path / "m.pt2", function, x), *flags).stdout


def test_a_kernel_that_an_older_runtime_lacks_is_refused(tmp_path):
    shift, x = lambda x: x << x, torch.arange(4)
    refused(shift, x, flags=["--runtime", "1.0"], match="(?s)1.0 has no kernel.*--runtime 1.1")
    assert "ExecuTorch 1.1 or later" in ptec("compile", export_to(tmp_path / "m.pt2", shift, x)).stdout


@pytest.mark.parametrize(
    ("saved", "name", "wanted"), [(torch.float32, "f16", torch.float16), (torch.bfloat16, "f32", torch.float32)]
)
def test_dtype_converts_a_float_model(tmp_path, saved, name, wanted):
    def body(x, keep, layer, total):
        scores = layer(x) * 1e-6 * 1e6 + (1 - keep.to(x.dtype)) * torch.finfo(x.dtype).min
        return total.add_(scores.softmax(-1)) * 1

    net = Fn(body, layer=nn.Linear(64, 64), total=torch.rand(2, 64) / 64).to(saved)
    x, keep = torch.randn(2, 64).to(saved), torch.rand(2, 64) > 0.3
    model = export_to(tmp_path / "m.pt2", net, x, keep)
    np.savez(tmp_path / "in.npz", x.float().numpy(), keep.numpy())
    assert ptec("compile", model, "--dtype", name).returncode == 0
    assert ptec("run", model, tmp_path / "in.npz", "--dtype", name, "-o", tmp_path).returncode == 0
    expected = net.float()(x.float(), keep).detach().to(wanted)
    assert mismatch(run_on_stock_runtime(tmp_path / "m.pte", [[x.to(wanted), keep]])[0][0], expected) is None
    assert mismatch(torch.from_numpy(np.load(tmp_path / "0.npz")["arr_0"]), expected) is None


def test_a_custom_op_passes_through_once_it_is_named(tmp_path):
    def body(q, k, v):
        return torch.ops.llama.custom_sdpa(q * 2, k, v, 0) + 1

    inputs = [x.clone() for x in torch.randn(3, 1, 4, 2, 8)]
    refused(body, *inputs, match="--custom-op llama::custom_sdpa")
    flags = ["--custom-op", str(torch.ops.llama.custom_sdpa.out._schema)]
    check(body, *inputs, flags=flags, routes=["xnnpack", "portable"], runtimes=[WITH_LLAMA_KERNELS])
    model = export_to(tmp_path / "m.pt2", body, *inputs)
    assert "does not have the kernel llama::custom_sdpa.out" in ptec("run", model, *flags).stderr
    ptec("compile", model, *flags, "--report", tmp_path / "report.json")
    assert "llama::custom_sdpa.out" in json.loads((tmp_path / "report.json").read_text())["kernels"]


def test_a_custom_op_without_defaults_needs_only_its_name():
    flags = ["--custom-op", "llama::fast_hadamard_transform"]
    transform = lambda x: torch.ops.llama.fast_hadamard_transform(x)
    check(transform, torch.randn(2, 16), flags=flags, routes=["xnnpack"], runtimes=[WITH_LLAMA_KERNELS])


@pytest.mark.parametrize("saved", [torch.float32, torch.float16])
def test_f16_keeps_a_sum_of_squares_wide(tmp_path, saved):
    def rms_norm(x):
        return (x.float() * torch.rsqrt(x.float().pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)

    x = (torch.randn(4, 64) * 150).half()
    assert ptec("compile", export_to(tmp_path / "m.pt2", rms_norm, x.to(saved)), "--dtype", "f16").returncode == 0
    assert mismatch(run_on_stock_runtime(tmp_path / "m.pte", [[x]])[0][0], rms_norm(x)) is None


def test_two_spellings_of_one_output_are_refused(tmp_path):
    model = export_to(tmp_path / "m.pt2", nn.Linear(2, 2), torch.ones(2))
    done = ptec("compile", model, "-o", "a.pte", "--weights", "./a.pte", cwd=tmp_path)
    assert done.returncode == 1
    assert list(tmp_path.iterdir()) == [model]
