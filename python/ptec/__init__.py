"""Compiles PyTorch models to ExecuTorch programs, and runs, checks and times them.

    report = ptec.compile(module, "model.pte", example_inputs=(x,), quantize="int8", calibrate=loader, verify=True)
    y = ptec.load("model.pte")(x)

It needs only NumPy. PyTorch is used if it is handed PyTorch's objects, and is otherwise never imported.
"""

from . import _native
from ._compile import compile
from ._errors import Bug, Error
from ._model import Model, bench, inspect, load, verify
from ._results import Benchmark, Description, MethodReport, Report, Verification

__version__: str = _native.version
__all__ = [
    "Benchmark",
    "Bug",
    "Description",
    "Error",
    "MethodReport",
    "Model",
    "Report",
    "Verification",
    "bench",
    "compile",
    "inspect",
    "load",
    "verify",
]
