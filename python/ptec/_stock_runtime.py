"""Runs one method on the installed ExecuTorch. The library holds this file, and runtime/stock_runtime.cpp calls it.

A request is JSON: a method of Server, and its arguments. A reply is "ok" and the results, or "error" and a message. The
bytes of each tensor follow in a message of their own. What the runtime logs goes to a file that the caller holds, so
that it outlasts an abort.
"""

import ctypes
import json
import math
import os
import sys
import time
import warnings
from collections.abc import Callable
from functools import partial
from importlib import import_module, metadata
from pathlib import Path
from typing import Any

from ._channel import Channel

TORCH_DTYPES = {
    "bool": "bool",
    "u8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "u16": "uint16",
    "i32": "int32",
    "i64": "int64",
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
OUR_DTYPES = {f"torch.{theirs}": ours for ours, theirs in TORCH_DTYPES.items()}
# XNNPACK may read this far past the end of an input.
SLACK_BYTES = 128


def resident_bytes() -> tuple[int, int]:
    """Now, and at the peak."""
    if sys.platform == "win32":
        counters = (ctypes.c_size_t * 9)()  # PROCESS_MEMORY_COUNTERS
        ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))
        return counters[2], counters[1]
    if sys.platform == "darwin":
        resource = import_module("resource")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak, peak  # It tells only that.
    words = Path("/proc/self/status").read_text().split()
    return int(words[words.index("VmRSS:") + 1]) * 1024, int(words[words.index("VmHWM:") + 1]) * 1024


class Server:
    def __init__(
        self, channel: Channel, program: str, weights: str, method: str, qnn_libraries: str, backend_library: str
    ) -> None:
        self.channel, self.program, self.weights = channel, program, weights
        self.method, self.qnn_libraries, self.backend_library = method, qnn_libraries, backend_library
        self.call: Callable[[list[Any], bool], list[Any]]

    def start(self, threads: int, llm_kernels: bool) -> None:
        """Gives the release, and whether the weight cache is on."""
        release = metadata.version("executorch")
        os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "torch"
        self.torch = import_module("torch")
        # This comes before the kernels, or XNNPACK runs at half its speed.
        import_module("executorch.runtime")
        self.runtime = import_module("executorch.extension.pybindings.portable_lib")
        import_module("executorch.kernels.quantized")
        if llm_kernels:
            import_module("executorch.extension.llm.custom_ops.custom_ops")
        if self.qnn_libraries:
            # The runtime asks for these by name, and takes those that are loaded already.
            for library in ("libQnnHtp.so", "libQnnSystem.so"):
                ctypes.CDLL(f"{self.qnn_libraries}/{library}")
        if self.backend_library:
            ctypes.CDLL(os.path.abspath(self.backend_library))
        # PyTorch only copies here, and idle threads of its own would spin beside the runtime's.
        self.torch.set_num_threads(1)
        self.runtime._unsafe_reset_threadpool(threads)
        weight_cache = hasattr(self.runtime, "_set_option")
        if weight_cache:
            self.runtime._set_option("XnnpackBackend", {"weight_cache_enabled": True})
        self.idle_bytes, _ = resident_bytes()
        self.channel.send_fields("ok", release, int(weight_cache))

    def load(self) -> None:
        """Starts from the initial state. Gives the seconds that it took."""
        start = time.perf_counter()
        options = {"program_verification": self.runtime.Verification.InternalConsistency}
        if self.weights:
            options["data_path"] = self.weights
        try:
            self.call = self.runtime._load_program(self.program, **options).load_method(self.method).call
        except TypeError:
            # Older releases take a .ptd only this way, which puts off loading the method until its first call.
            self.call = partial(self.runtime._load_for_executorch(self.program, **options).run_method, self.method)
        self.channel.send_fields("ok", time.perf_counter() - start)

    def receive_input(self, described: dict[str, Any]) -> Any:
        if "dtype" in described:
            return self.receive_tensor(**described)
        return float(described["real"]) if "real" in described else described["literal"]

    def run(self, inputs: list[dict[str, Any]]) -> None:
        """Gives the seconds that it took, and each output's dtype and sizes, or nothing for one that is no number."""
        # The runtime may borrow these, so they are kept until the next call.
        self.inputs = [self.receive_input(x) for x in inputs]
        start = time.perf_counter()
        results = self.call(self.inputs, False)
        seconds = time.perf_counter() - start
        outputs = [self.as_tensor(result) for result in results]
        types = ("" if y is None else ",".join([OUR_DTYPES[str(y.dtype)], *map(str, y.shape)]) for y in outputs)
        self.channel.send_fields("ok", seconds, *types)
        for y in outputs:
            if y is not None:
                row_major = self.torch.empty(y.numel(), dtype=y.dtype)
                row_major.view(y.shape).copy_(y)
                self.channel.send(self.bytes_of(row_major) if y.numel() else b"")

    def peak_bytes(self) -> None:
        self.channel.send_fields("ok", resident_bytes()[1] - self.idle_bytes)

    def bytes_of(self, flat: Any) -> memoryview:
        return memoryview(flat.view(self.torch.uint8).numpy())

    def receive_tensor(self, dtype: str, sizes: list[int], channels_last: bool) -> Any:
        data, count = self.channel.receive(), math.prod(sizes)
        padded = self.torch.zeros(count + SLACK_BYTES, dtype=getattr(self.torch, TORCH_DTYPES[dtype]))
        self.bytes_of(padded)[: len(data)] = data
        if not channels_last:
            return padded[:count].view(sizes)
        batch, channels, height, width = sizes
        return padded[:count].view(batch, height, width, channels).permute(0, 3, 1, 2)

    def as_tensor(self, result: Any) -> Any:
        if result is None or isinstance(result, str):
            return None
        if isinstance(result, float):
            return self.torch.tensor(result, dtype=self.torch.float64)
        y = self.torch.as_tensor(result)
        return self.torch.view_as_real(y) if y.is_complex() else y


def serve(channel: Channel) -> None:
    warnings.simplefilter("ignore")
    channel.on_hangup(lambda: os._exit(0))
    server = Server(channel, *sys.argv[1:])
    while True:
        name, arguments = json.loads(channel.receive())
        try:
            getattr(server, name)(**arguments)
        except Exception as error:
            sys.stderr.flush()
            channel.send_fields("error", str(error) or repr(error))
