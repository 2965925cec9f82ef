"""`ptec run` on a program for the NPU, against the stock runtime. Both use one emulator, so they agree exactly."""

import ctypes
import json
import multiprocessing
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.runtime import Runtime
from torch import nn

from harness import PTEC, TIMEOUT_S, Fn, export_to, ptec, run_on_stock_runtime
from npu import compile_for_npu
from stock import QNN_LIBS


def net():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), nn.ReLU6(), nn.Conv2d(8, 4, 1))


def image():
    return torch.randn(1, 3, 12, 10)


def run(pte, calls, *flags, libraries=QNN_LIBS):
    files = [pte.with_name(f"call_{k}.npz") for k in range(len(calls))]
    for file, call in zip(files, calls, strict=True):
        np.savez(file, *(x.numpy() for x in call))
    return ptec("run", pte, *files, "-o", pte.parent, "--qnn-libs", libraries, *flags)


def check_as_stock(pte, calls, method="forward"):
    done = run(pte, calls, "--method", method)
    assert (done.returncode, done.stderr) == (0, "")
    for k, expected in enumerate(run_on_stock_runtime(pte, calls, method)):
        with np.load(pte.with_name(f"{k}.npz")) as actual:
            torch.testing.assert_close([torch.from_numpy(x) for x in actual.values()], expected, rtol=0, atol=0)


@pytest.mark.parametrize("scheme", ["fp16", "16a8w", "8a8w"])
def test_schemes(scheme, tmp_path):
    model = Fn(lambda x, y, n, net: (net(x) - y, y * 2, n + 1), net=net())
    calls = [(image(), torch.randn(4, 8, 6), torch.randint(99, (5,))) for _ in range(2)]
    pte, _ = compile_for_npu(export_to(tmp_path / "m.pt2", model, *calls[0]), "--quantize", scheme, "--require-full")
    check_as_stock(pte, calls)


def test_bytes_in_and_out(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", net(), image())
    pte, _ = compile_for_npu(pt2, "--quantize", "8a8w", "--io", "uint8,channels-last")
    check_as_stock(pte, [[torch.randint(256, (1, 12, 10, 3), dtype=torch.uint8)]])


def test_partitions_around_the_cpu(tmp_path):
    pte, report = compile_for_npu(export_to(tmp_path / "m.pt2", net(), image()), "--keep-cpu", "2")
    assert report["methods"][0]["delegate_calls"] == 2
    check_as_stock(pte, [[image()]])


def test_a_cache(tmp_path):
    model = Fn(lambda row, at, cache: cache.index_copy_(0, at, row).sum(0), cache=torch.randn(4, 16))
    calls = [(torch.randn(1, 16), torch.tensor([k])) for k in (2, 0, 2)]
    check_as_stock(compile_for_npu(export_to(tmp_path / "m.pt2", model, *calls[0]))[0], calls)


def test_methods_run_unless_they_share_weights(tmp_path):
    calls = {"forward": torch.randn(4, 512), "forward_9x512": torch.randn(9, 512)}
    pt2 = export_to(
        tmp_path / "m.pt2", nn.Linear(512, 1024), calls["forward"], dynamic_shapes=({0: torch.export.Dim.AUTO},)
    )
    flags = [pt2, "--shape", "4,512", "--shape", "9,512"]
    done = run(compile_for_npu(*flags)[0], [[calls["forward"]]])
    assert done.returncode == 1 and "help: to try the model here, compile it with --no-weight-sharing" in done.stderr
    pte, _ = compile_for_npu(*flags, "--no-weight-sharing")
    for name, x in calls.items():
        check_as_stock(pte, [[x]], name)


def test_bench_says_that_it_times_the_emulator(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", net(), image())
    bench = ["bench", compile_for_npu(pt2)[0], "--qnn-libs", QNN_LIBS, "--seconds", 0]
    result = json.loads(ptec(*bench, "--json").stdout)
    [note] = result["notes"]
    assert result["ran_on"]["emulator"] and "nothing of the chip's speed" in note
    assert note in ptec(*bench).stdout.splitlines()[0]
    assert json.loads(ptec("bench", pt2, "--seconds", 0, "--json").stdout)["notes"] == []


def test_inspecting_needs_no_libraries(tmp_path):
    pte, _ = compile_for_npu(export_to(tmp_path / "m.pt2", net(), image()), "--soc", "SM8550")
    nowhere = {"QNN_SDK_ROOT": tmp_path}
    assert "SM8550 (Hexagon v73), fp16" in ptec("inspect", pte, env=nowhere).stdout
    done = run(pte, [[image()]], libraries=tmp_path)
    assert done.returncode == 1 and "pip install onnxruntime-qnn" in done.stderr


def test_in_a_process_where_the_stock_runtime_has_started_the_library(tmp_path):
    pte, x = compile_for_npu(export_to(tmp_path / "m.pt2", net(), image()))[0], image()

    def both():
        sys.path.insert(0, str(Path(PTEC).parent / "python"))
        import ptec as package

        for library in ("libQnnHtp.so", "libQnnSystem.so"):
            ctypes.CDLL(QNN_LIBS / library)
        program = Runtime.get().load_program(pte)
        method = program.load_method("forward")
        assert torch.equal(method.execute([x])[0], package.load(pte, qnn_libs=QNN_LIBS)(x))

    child = multiprocessing.get_context("fork").Process(target=both)
    child.start()
    child.join(TIMEOUT_S)
    child.kill()
    assert child.exitcode == 0


# The real library, except that it dies in running a graph.
FRAGILE = r"""
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
long QnnInterface_getProviders(void ***providers, int *count) {
  static void *copy[128], *list[] = {copy};
  ((long (*)())dlsym(dlopen(REAL, RTLD_NOW), "QnnInterface_getProviders"))(providers, count);
  memcpy(copy, **providers, 8 * (5 + 44));
  copy[5 + 21] = abort, *providers = list, *count = 1;
  return 0;
}
"""


def test_a_crash_is_an_error(tmp_path):
    build = ["cc", "-shared", "-fPIC", "-xc", "-", f'-DREAL="{QNN_LIBS}/libQnnHtp.so"', "-o", tmp_path / "libQnnHtp.so"]
    subprocess.run(build, input=FRAGILE, text=True, check=True)
    (tmp_path / "libQnnSystem.so").symlink_to(QNN_LIBS / "libQnnSystem.so")
    done = run(compile_for_npu(export_to(tmp_path / "m.pt2", net(), image()))[0], [[image()]], libraries=tmp_path)
    assert done.returncode == 1 and "emulator crashed (signal 6" in done.stderr and "help: " in done.stderr
