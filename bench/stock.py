"""One program on the stock ExecuTorch runtime, with one thread. Each gets a process of its own."""

import ctypes
import os
import re
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

DELEGATE = os.environ.get("PTEC_EXECUTORCH_LIBRARY", Path(__file__).parents[1] / "build/release/libptec_executorch.so")
# This process's program, method and inputs. The method borrows from the program.
loaded: dict[str, Any] = {}


def resident_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def arena_bytes(pte: Path) -> int:
    from executorch.exir._serialize._program import deserialize_pte_binary

    return int(sum(deserialize_pte_binary(pte.read_bytes()).program.execution_plan[0].non_const_buffer_sizes))


def run() -> Any:
    return loaded["method"].execute(loaded["inputs"], clone_outputs=False)[-1]


def load(pte: Path, inputs: Path) -> tuple[dict[str, float], Any]:
    """Loads the program and runs it once. Returns its needs for memory, and its last output."""
    import torch
    from executorch.extension.pybindings.portable_lib import _unsafe_reset_threadpool
    from executorch.runtime import Runtime

    if not os.environ.get("VERBOSE"):
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    _unsafe_reset_threadpool(1)
    with np.load(inputs) as file:
        loaded["inputs"] = [torch.from_numpy(array) for array in file.values()]
    ctypes.CDLL(str(DELEGATE))
    runtime = Runtime.get()

    # The planned arena leaves out XNNPACK's workspace and packed weights, so watch the whole process too.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = resident_bytes("VmRSS")
    loaded["program"] = runtime.load_program(pte)
    loaded["method"] = loaded["program"].load_method("forward")
    output = run()
    growth = resident_bytes("VmHWM") - before
    return {"run_bytes": growth, "arena_bytes": arena_bytes(pte)}, output.numpy().copy()


def time_one_round(seconds: float, call: Callable[[], Any] = run) -> float:
    """The median latency in seconds, without the first call, which warms the caches."""
    times: list[float] = []
    while len(times) < 4 or sum(times) < seconds:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])
