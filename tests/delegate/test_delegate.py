"""`--backend ptec`, and the library that runs it. The harness also takes every op's test down this route."""

import ctypes
import os
import subprocess

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from harness import ROOT, Fn, census, check, export_to, mismatch, ptec, refused, run_on_engine
from stock import NEWEST, CallError, Stock
from text_runner import check_transformers_tokens, spelling_checkpoint

X86 = Stock(NEWEST)
# One for each of the engine's instruction sets on Arm.
CORES = [X86, *(Stock(NEWEST, core) for core in ("a53", "a76", "a710"))]
DIGITS = ROOT / "examples/digits"
IMAGES = [torch.from_numpy(array) for array in np.load(DIGITS / "images.npz").values()]


def compiled(model, pte, *flags):
    done = ptec("compile", model, "-o", pte, "--backend", "ptec", *flags)
    assert done.returncode == 0, done.stderr
    return pte


class InvertedResidual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 24, 3, 2, 1), nn.ReLU6())
        self.block = nn.Sequential(
            nn.Conv2d(24, 44, 1), nn.ReLU6(), nn.Conv2d(44, 44, 3, 1, 1, groups=44), nn.ReLU6(), nn.Conv2d(44, 24, 1)
        )
        self.down = nn.Conv2d(24, 24, 3, 2, 1, groups=24)

    def forward(self, x):
        x = self.stem(x)
        return self.down(x + self.block(x))


def test_floats_are_right_on_each_instruction_set():
    check(InvertedResidual(), torch.randn(2, 3, 21, 26), routes=["ptec"], runtimes=CORES, flags=["--require-full"])


def test_integer_layers_give_the_same_on_each_instruction_set(tmp_path):
    model, x = InvertedResidual().eval(), torch.randn(2, 3, 21, 26)
    np.savez(tmp_path / "x.npz", x.numpy())
    flags = ("--quantize", "int8-static", "--calibrate", tmp_path / "x.npz", "--require-full")
    pte = compiled(export_to(tmp_path / "m.pt2", model, x), tmp_path / "m.pte", *flags)
    first, *others = (core.run(pte, [[x]])[0][0] for core in CORES)
    assert mismatch(first, model(x).detach(), floor_db=25) is None
    assert all(torch.equal(other, first) for other in others)


@pytest.mark.parametrize(("scheme", "floor_db"), [("int8-dynamic", 35), ("8da4w", 18)])
def test_dynamically_quantized_layers_are_right_on_each_instruction_set(scheme, floor_db):
    more = [(torch.randn(rows, 96),) for rows in (1, 3, 6)]
    flags, shapes = ["--quantize", scheme, "--require-full"], [{0: Dim("rows", max=32)}]
    model, x = nn.Linear(96, 37), torch.randn(17, 96)
    check(model, x, more=more, dynamic_shapes=shapes, flags=flags, routes=["ptec"], runtimes=CORES, floor_db=floor_db)


@pytest.mark.parametrize(("layer", "sizes"), [(nn.ConvTranspose2d, (6, 5)), (nn.ConvTranspose1d, (7,))])
def test_a_quantized_transposed_convolution_keeps_its_integers(tmp_path, layer, sizes):
    model, x = layer(64, 64, 4, stride=2, padding=1), torch.randn(1, 64, *sizes)
    np.savez(tmp_path / "x.npz", x.numpy())
    flags = ("--quantize", "int8-static", "--calibrate", tmp_path / "x.npz")
    pte = compiled(export_to(tmp_path / "m.pt2", model, x), tmp_path / "m.pte", *flags)
    assert pte.stat().st_size < 1.5 * model.weight.numel()
    assert mismatch(X86.run(pte, [[x]])[0][0], model(x).detach(), floor_db=30) is None


def test_what_the_engine_lacks_goes_to_xnnpack_and_the_kernels(tmp_path):
    model = Fn(lambda x, fc: fc(fc(x).abs().log().cumsum(1)), fc=nn.Linear(64, 64))
    check(model, torch.randn(8, 64), routes=["ptec"])
    pt2 = export_to(tmp_path / "m.pt2", model, torch.randn(8, 64))
    said = ptec("compile", pt2, "--backend", "ptec").stdout
    assert "ptec's engine has no kernel" in said and "the app must link libptec_executorch" in said
    assert b"XnnpackBackend" in (tmp_path / "m.pte").read_bytes()
    assert "aten::cumsum" in census(tmp_path / "m.pte").kernels
    refused(model, torch.randn(8, 64), flags=["--backend", "ptec", "--require-full"], match="ptec does not take")


def test_options_that_it_cannot_meet_are_refused():
    model, x = nn.Linear(64, 8), torch.randn(2, 64)
    refused(model, x, flags=["--backend", "ptec", "--runtime", "1.4"], match="needs ExecuTorch 1.5 or later")
    refused(model, x, flags=["--backend", "ptec", "--quantize", "8da4w", "--group-size", 16], match="multiple of 32")


def test_weights_may_be_apart_and_the_log_says_so_if_they_are_missing(tmp_path):
    pte = compiled(DIGITS / "model.pt2", tmp_path / "m.pte", "--weights", tmp_path / "m.ptd")
    expected = run_on_engine(DIGITS / "model.pt2", [IMAGES])[0][0]
    assert mismatch(X86.session([f"{pte},{tmp_path / 'm.ptd'}"], [(0, "forward", IMAGES)])[0][0], expected) is None
    with pytest.raises(AssertionError, match="give that file to the Module too"):
        X86.run(pte, [IMAGES])


def test_a_bad_index_fails_the_call_and_not_the_next(tmp_path):
    model, tokens = nn.Sequential(nn.Embedding(10, 64)), torch.tensor([[1, 9]])
    pte = compiled(export_to(tmp_path / "m.pt2", model, tokens), tmp_path / "m.pte")
    bad, good = X86.session([pte], [(0, "forward", [tokens + 1]), (0, "forward", [tokens])])
    assert isinstance(bad, CallError)
    assert "aten.embedding.default in 0: the index 10 is out of range" in str(bad)
    assert torch.equal(good[0], model(tokens))


def test_verify_compares_weights_and_runs_on_the_stock_runtime(tmp_path):
    model, x = nn.Linear(64, 8), torch.randn(2, 64)
    pte = compiled(export_to(tmp_path / "m.pt2", model, x), tmp_path / "m.pte")
    done = ptec("verify", tmp_path / "m.pt2", pte, "--on", "executorch")
    assert done.returncode == 0, done.stdout + done.stderr
    model.weight.data[3, 5] += 1e-6
    assert ptec("verify", export_to(tmp_path / "other.pt2", model, x), pte).returncode == 1
    done = ptec("run", pte, "--on", "executorch", env=os.environ | {"PTEC_EXECUTORCH_LIBRARY": "none.so"})
    assert done.returncode == 1 and "make delegate" in done.stderr


def test_a_program_of_payload_version_1_still_runs():
    stored = ROOT / "tests/fixtures/released/payload_1/int8.pte"
    expected = run_on_engine(ROOT / "tests/fixtures/released/3260eaa/model.pt2", [IMAGES])[0][0]
    for actual in (X86.run(stored, [IMAGES]), run_on_engine(stored, [IMAGES])):
        assert mismatch(actual[0][0], expected, floor_db=30) is None


@pytest.fixture(scope="module")
def checkpoint(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoint")
    return folder, *spelling_checkpoint(folder, max_position_embeddings=640)


def test_the_stock_text_runner_gives_transformers_tokens(checkpoint, tmp_path):
    folder, model, tokenizer = checkpoint
    pte = compiled(folder, tmp_path / "m.pte", "--chunk", 8)
    assert "libptec_executorch" in ptec("inspect", pte).stdout
    ctypes.CDLL(X86.delegate_library)
    check_transformers_tokens(pte, folder, model, tokenizer)


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """Gives the numbers that it prints."""
    path = tmp_path_factory.mktemp("app") / "app"
    include, libraries = X86.folder / "executorch/include", X86.folder / "executorch/lib"
    compiler = ["g++", "-std=c++20", "-w", "-DC10_USING_CUSTOM_GENERATED_MACROS", f"-I{include}"]
    compiler += [f"-I{include}/executorch/runtime/core/portable_type/c10", ROOT / "tests/stock/app.cpp"]
    linker = [f"-L{libraries}", f"-Wl,-rpath,{libraries},--no-as-needed", X86.delegate_library, "-lexecutorch"]
    linker += ["-lexecutorch_threadpool", "-lexecutorch_kernels_optimized", f"-Wl,-rpath,{X86.delegate_library.parent}"]
    subprocess.run([*compiler, *linker, "-o", path], check=True)
    return lambda *words: [int(word) for word in subprocess.check_output([path, *map(str, words)]).split()]


def test_an_app_gets_its_thread_count_and_warm_calls_that_allocate_nothing(app, checkpoint, tmp_path):
    pte = compiled(checkpoint[0], tmp_path / "m.pte", "--quantize", "8da4w", "--without", "self-calibration")
    for threads, helpers in [(0, 0), (1, 0), (3, 2)]:
        cold, warm, started = app("decode", pte, threads)
        assert cold > 0 and warm == 0 and started == helpers


@pytest.mark.parametrize("apart", [False, True])
def test_methods_share_packed_weights_and_tables_stay_in_the_file(app, tmp_path, apart):
    model, kilobytes = nn.Sequential(nn.Embedding(8192, 1024), nn.Linear(1024, 5120)), 1024 * 5120 * 4 // 1024
    for name, count in (("a", 1), ("b", 9)):
        export_to(tmp_path / f"{name}.pt2", model, torch.zeros(count, dtype=torch.long))
    weights = [tmp_path / "m.ptd"] if apart else []
    flags = [f"b={tmp_path / 'b.pt2'}", *(["--weights", *weights] if apart else [])]
    first, second = app("load", compiled(f"a={tmp_path / 'a.pt2'}", tmp_path / "m.pte", *flags), *weights)
    assert kilobytes <= first < 1.5 * kilobytes and second < 0.2 * kilobytes


def test_the_arm_library_is_small_and_needs_only_the_runtime(tmp_path):
    stripped = tmp_path / "stripped.so"
    subprocess.run(["aarch64-linux-gnu-strip", "-o", stripped, CORES[1].delegate_library], check=True)
    assert stripped.stat().st_size < 2_500_000
    needed = [
        line
        for line in subprocess.check_output(["readelf", "-d", stripped], text=True).splitlines()
        if "NEEDED" in line
    ]
    allowed = ("[libexecutorch", "[libstdc++.", "[libm.", "[libgcc_s.", "[libc.", "[ld-linux")
    assert needed and all(any(name in line for name in allowed) for line in needed)
    assert subprocess.check_output(["nm", "-D", "--defined-only", stripped]) == b""
