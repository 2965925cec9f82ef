"""ONNX Runtime or OpenVINO on PyTorch's ONNX export of a model, in float32. Each gets a process of its own."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import stock

# One inference, which returns the last output.
Run = Callable[[], Any]
loaded: dict[str, Run] = {}


def export(model: Path, onnx: Path) -> None:
    import torch

    partial = onnx.with_suffix(".partial.onnx")
    torch.onnx.export(torch.export.load(model), f=partial, external_data=False, verbose=False)
    partial.rename(onnx)


def on_onnxruntime(onnx: Path, inputs: list[Any], threads: int) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(onnx, options, providers=["CPUExecutionProvider"])
    feed = {declared.name: x for declared, x in zip(session.get_inputs(), inputs, strict=True)}
    return lambda: session.run(None, feed)[-1]


def on_openvino(onnx: Path, inputs: list[Any], threads: int) -> Run:
    # Importing OpenVINO's converter would send usage statistics. It falls back to a stub without this module.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    config = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY",
        # Or it would use one thread where two CPUs share a core.
        "ENABLE_HYPER_THREADING": True,
        "ENABLE_CPU_PINNING": False,
    }
    request = openvino.Core().compile_model(onnx, "CPU", config).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()[-1]


PEERS = {"ONNX Runtime": on_onnxruntime, "OpenVINO": on_openvino}


def load(peer: str, onnx: Path, inputs: Path, threads: int) -> Any:
    """Loads the model and runs it once. Returns its last output."""
    with np.load(inputs) as file:
        loaded["run"] = PEERS[peer](onnx, list(file.values()), threads)
    return np.array(loaded["run"]())


def time_one_round(seconds: float) -> float:
    return stock.time_one_round(seconds, loaded["run"])


if __name__ == "__main__":
    export(Path(sys.argv[1]), Path(sys.argv[2]))
