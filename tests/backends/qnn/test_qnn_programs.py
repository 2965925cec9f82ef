"""What goes to the NPU and what does not, and the options and reports around that."""

import os
import subprocess

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from harness import PTEC, Fn, census, export_to, mismatch, ptec, refused, run_on_stock_runtime
from npu import check_npu, compile_for_npu
from stock import QNN_LIBS

QNN = ("--backend", "qnn", "--qnn-libs", QNN_LIBS)


def small_net():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU6(), nn.Conv2d(8, 4, 1)).eval()


def image():
    return torch.randn(1, 3, 12, 10)


def ops_after(name, model, x, tmp_path):
    done = ptec("compile", export_to(tmp_path / "m.pt2", model, x), *QNN, "--dump-after", name)
    assert done.returncode == 0, done.stderr
    return [line.split(" = ")[1].split("(")[0] for line in done.stderr.splitlines() if " = " in line]


def test_pieces_are_recomposed(tmp_path):
    def model(x, gain):
        x = x.view(1, 2, 3, 2, 4, 2).permute(0, 1, 3, 5, 2, 4).reshape(1, 8, 3, 4)
        return gain * (x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6))

    model, x = Fn(model, gain=torch.rand(4)), torch.randn(1, 2, 6, 8)
    assert ops_after("prepare", model, x, tmp_path) == ["shuffle", "constant", "norm"]
    check_npu(model, x)


def test_a_move_that_only_resembles_a_shuffle_stays(tmp_path):
    def model(x):
        return x.view(1, 2, 3, 2, 4, 2).permute(0, 3, 5, 1, 2, 4).reshape(1, 8, 3, 4)

    assert "shuffle" not in ops_after("prepare", model, torch.randn(1, 2, 6, 8), tmp_path)


def test_bicubic_becomes_bilinear_only_on_request():
    def model(x):
        return F.interpolate(x, scale_factor=2, mode="bicubic")

    with pytest.raises(AssertionError, match="signal-to-noise"):
        check_npu(model, image(), flags=("--bicubic-as-bilinear",))
    check_npu(model, image(), flags=("--bicubic-as-bilinear",), floor_db=10)


@pytest.mark.parametrize("scheme", ["fp16", "8a8w", "16a8w"])
def test_what_is_kept_off_the_npu_goes_to_xnnpack_and_then_to_kernels(scheme):
    def model(x, net):
        y = net(x)
        return y * y.double().cumprod(1).float().tanh() + y

    report = check_npu(Fn(model, net=small_net()), image(), scheme=scheme, flags=("--keep-cpu", "net.2"))
    assert report["delegate_calls"] > 1 and report["fallback_calls"] > 0 and report["kernel_ops"] > 0
    reasons = {fallback["module"]: fallback["reason"] for fallback in report["fallbacks"]}
    assert reasons["net.2"] == "--keep-cpu net.2 matches it"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--keep-cpu", "head"], "no layer matches --keep-cpu head"),
        (["--keep-cpu", "aten.relu*", "--require-full"], r"aten.relu.default in 1: .* matches it\n  help: drop"),
        (["--soc", "SM8635", "--require-full"], "the NPU of SM8635 has no fp16"),
        (["--soc", "SM1"], "ptec socs"),
        (["--quantize", "int8"], "qnn backend has no scheme called int8\n  help: choose one of 8a8w"),
        (["--io", "uint8"], "none of its inputs and outputs is quantized"),
    ],
)
def test_refusals(flags, message):
    refused(small_net(), image(), flags=[*QNN, *flags], match=message)


def test_a_constant_beyond_fp16_or_int32_stays_on_the_cpu():
    def model(x, n):
        return x * 1e6, x * -2e8, x * 1e-8, x / 20000, n + 2**40

    report = check_npu(model, torch.randn(64), torch.arange(64), flags=())
    assert ["fp16" in fallback["reason"] for fallback in report["fallbacks"]] == [True] * 4 + [False]
    assert "32" in report["fallbacks"][-1]["reason"]


def test_a_weight_beyond_fp16_is_refused():
    model = nn.Sequential(nn.Linear(8, 64))
    model[0].weight.data[3, 3] = 1e5
    # With this example, the results are in range and right.
    x = torch.randn(2, 8).index_fill(1, torch.tensor([3]), 0)
    refused(model, x, flags=[*QNN, "--require-full"], match="fp16")


def test_bytes_cover_every_use_of_an_input_and_spare_one_that_is_written(tmp_path):
    def model(x, seen, kept):
        kept.copy_(x * 3)
        return torch.where(seen, x, 0), x * 2

    x = torch.randn(64) * 20
    inputs = x, x.abs() < 2, torch.zeros(64)
    pte, report = compile_for_npu(export_to(tmp_path / "m.pt2", model, *inputs), "--quantize", "8a8w", "--io", "uint8")
    port = report["methods"][0]["ports"][0]
    assert port["scale"] * 255 > 0.9 * (x.max() - x.min())
    levels = (x / port["scale"] + port["zero_point"]).round().clamp(0, 255).to(torch.uint8)
    assert not mismatch(run_on_stock_runtime(pte, [[levels, *inputs[1:]]])[0][0], x * 3, 30)


@pytest.mark.parametrize("soc", ["SM8635", "SM8450", "id=57,arch=75,vtcm=4"])
def test_other_chips(soc):
    def model(x, net):
        y = net(x).flatten(2)
        return (y @ y.mT).softmax(-1)

    check_npu(Fn(model, net=small_net()), image(), scheme="16a8w", flags=("--require-full", "--soc", soc))


# The real library, except that it dies in finalizing a graph that has a sine.
FRAGILE = r"""
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
typedef struct { char *words[10]; } Op;
typedef long (*Call)();
static Call real[44];
static int sine;
static long add_node(void *graph, Op op) { sine |= !strcmp(op.words[3], "ElementWiseSin"); return real[18](graph, op); }
static long finalize(void *graph, void *profile, void *signal) {
  if (sine) abort();
  return real[19](graph, profile, signal);
}
long QnnInterface_getProviders(void ***providers, int *count) {
  static Call copy[128];
  static void *list[] = {copy};
  ((Call)dlsym(dlopen(REAL, RTLD_NOW), "QnnInterface_getProviders"))(providers, count);
  memcpy(copy, **providers, 40 + sizeof real);
  memcpy(real, copy + 5, sizeof real);
  copy[5 + 18] = add_node, copy[5 + 19] = finalize, *providers = list, *count = 1;
  return 0;
}
"""


def test_a_crash_in_the_compiler_moves_that_layer_to_the_cpu(tmp_path):
    build = ["cc", "-shared", "-fPIC", "-xc", "-", f'-DREAL="{QNN_LIBS}/libQnnHtp.so"', "-o", tmp_path / "libQnnHtp.so"]
    subprocess.run(build, input=FRAGILE, text=True, check=True)
    (tmp_path / "libQnnSystem.so").symlink_to(QNN_LIBS / "libQnnSystem.so")
    model, x = Fn(lambda x: (x.tanh() * 2).sin().exp()), torch.randn(64)
    pte, report = compile_for_npu(export_to(tmp_path / "m.pt2", model, x), libraries=tmp_path)
    (fallback,) = report["methods"][0]["fallbacks"]
    assert fallback["op"] == "aten.sin.default" and "compiler crashed" in fallback["reason"]
    assert not mismatch(run_on_stock_runtime(pte, [[x]])[0][0], model(x), 50)


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
def test_state_keeps_its_initial_value(scheme):
    def model(row, at, cache, total):
        total += row.sum()
        return cache.index_copy_(1, at, row).sum(1) + total

    rows = [(torch.randn(2, 1, 16), torch.tensor([k])) for k in (2, 0, 2)]
    check_npu(Fn(model, cache=torch.randn(2, 4, 16), total=torch.ones(1)), *rows[0], more=rows[1:], scheme=scheme)


def test_a_cache_is_updated_in_place(tmp_path):
    model = Fn(lambda row, at, cache: cache.index_copy_(0, at, row).sum(0), cache=torch.randn(4, 16))
    pte, _ = compile_for_npu(export_to(tmp_path / "m.pt2", model, torch.randn(1, 16), torch.tensor([1])))
    assert not census(pte).kernels


@pytest.mark.parametrize("scheme", ["fp16", "8a8w"])
def test_listed_sizes_are_methods_that_share_weights(scheme, tmp_path):
    model, calls = nn.Linear(512, 1024), {"forward": torch.randn(4, 512), "forward_9x512": torch.randn(9, 512)}
    pt2 = export_to(tmp_path / "m.pt2", model, calls["forward"], dynamic_shapes=({0: Dim("n", max=64)},))
    assert "help: add --shape input=4,512; repeat" in ptec("compile", pt2, *QNN).stderr
    for name, x in calls.items():
        np.savez(tmp_path / f"{name}.npz", x.numpy())
    flags = ["--shape", "4,512", "--shape", "9,512", "--quantize", scheme, "--calibrate", tmp_path]
    pte, _ = compile_for_npu(pt2, *flags)
    assert pte.stat().st_size < 1.4 * model.weight.numel() * (2 if scheme == "fp16" else 1)
    compile_for_npu(pt2, *flags, "--no-weight-sharing")
    for name, x in calls.items():
        assert not mismatch(run_on_stock_runtime(pte, [[x]], name)[0][0], model(x).detach(), 30)


@pytest.mark.parametrize("scheme", ["8a8w", "16a8w"])
def test_bytes_in_and_out_save_cycles(scheme, tmp_path):
    model, x = small_net(), torch.randn(1, 3, 64, 48)
    flags = [export_to(tmp_path / "m.pt2", model, x), "--quantize", scheme, "--soc", "SA8255"]
    before = compile_for_npu(*flags)[1]["methods"][0]
    pte, report = compile_for_npu(*flags, "--io", "uint8,channels-last", "--require-full")
    (method,) = report["methods"]
    assert 0 < method["estimate"]["cycles"] < before["estimate"]["cycles"]
    given, taken = method["ports"]
    levels = (x.permute(0, 2, 3, 1) / given["scale"] + given["zero_point"]).round().clamp(0, 255)
    ((result,),) = run_on_stock_runtime(pte, [[levels.to(torch.uint8).contiguous()]])
    real = (result.float() - taken["zero_point"]) * taken["scale"]
    assert not mismatch(real.permute(0, 3, 1, 2), model(x).detach(), 25)


def test_a_target_raises_only_the_layers_that_need_it():
    model = nn.Sequential(nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 32), nn.ReLU(), nn.Linear(32, 32))
    x = torch.randn(64, 32)
    x[:, 0] *= 300
    model[0].weight.data[:, 0] = 0
    flags = ("--require-full", "--min-snr", "28", "--ranges", "min-max")
    report = check_npu(model, x, scheme="8a8w", flags=flags, floor_db=27)
    precisions = [layer["precision"] for layer in report["quantization"]["layers"]]
    assert "16-bit activations" in precisions[0] and "int8 activations" in precisions[-1]


@pytest.mark.parametrize(("dtype", "top"), [(torch.uint8, 255), (torch.int32, 65535)])
def test_a_graph_that_pytorch_quantized(dtype, top):
    import torch.ao.quantization.fx._decomposed

    ops = torch.ops.quantized_decomposed

    def rounded(x, reach):
        encoding = (2 * reach / top, top // 2, 0, top, dtype)
        return ops.dequantize_per_tensor(ops.quantize_per_tensor(x, *encoding), *encoding)

    def model(x, levels, scales):
        weight = ops.dequantize_per_channel(levels, scales, None, 0, -127, 127, torch.int8)
        y = rounded(F.conv2d(rounded(x, 4), weight), 12)
        return rounded(y + rounded(y.relu(), 12), 24)

    parts = {"levels": torch.randint(-127, 128, (64, 3, 3, 3), dtype=torch.int8), "scales": torch.rand(64) / 200 + 1e-3}
    # This chip would refuse anything that was left in float.
    check_npu(
        Fn(model, **parts), image(), flags=("--require-full", "--soc", "SM8635"), floor_db=25 if top == 255 else 60
    )


def test_the_same_bytes_and_no_noise(tmp_path):
    pt2, made = export_to(tmp_path / "m.pt2", small_net(), image()), []
    for cpus in ({0}, os.sched_getaffinity(0)):
        pin = {min(os.sched_getaffinity(0))} if len(cpus) == 1 else cpus
        done = ptec("compile", pt2, *QNN, preexec_fn=lambda pin=pin: os.sched_setaffinity(0, pin))
        assert done.stderr == "" and done.stdout.startswith("forward\n")
        assert "for SM8650 (assumed: choose with --soc); the device needs QAIRT 2." in done.stdout
        made.append(pt2.with_suffix(".pte").read_bytes())
    assert made[0] == made[1]


def test_only_compiling_for_the_npu_needs_the_libraries(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", small_net(), image())

    def without_libraries(*args):
        return subprocess.run([PTEC, *args], env={"QNN_SDK_ROOT": tmp_path}, capture_output=True, text=True)

    done = without_libraries("compile", pt2, "--backend", "qnn")
    assert done.returncode == 1 and "onnxruntime-qnn" in done.stderr
    for args in (["compile", pt2], ["run", pt2, "--quantize", "16a8w"], ["socs"], ["ops"]):
        assert without_libraries(*args).returncode == 0


def test_npu_flags_need_the_backend(tmp_path):
    done = ptec("compile", tmp_path / "m.pt2", "--soc", "SM8650")
    assert done.returncode == 2 and "--soc needs --backend qnn" in done.stderr
