"""Compiles PyTorch models to ExecuTorch programs, and runs, checks and times them.

    report = ptec.compile(module, "model.pte", example_inputs=(x,), quantize="int8", calibrate=loader, verify=True)
    y = ptec.load("model.pte")(x)

It needs only NumPy, and for text the `llm` extra.
PyTorch is used if it is handed PyTorch's objects, and is otherwise never imported.
"""

from . import _native
from ._compile import compile
from ._errors import Bug, Error
from ._language import LanguageModel, perplexity
from ._model import Model, bench, inspect, load, verify
from ._results import Benchmark, Description, Generation, MethodReport, Quality, Report, Transcript, Verification
from ._speech import SpeechModel, transcribe
from ._text import Tokenizer

__version__: str = _native.version
__all__ = [
    "Benchmark",
    "Bug",
    "Description",
    "Error",
    "Generation",
    "LanguageModel",
    "MethodReport",
    "Model",
    "Quality",
    "Report",
    "SpeechModel",
    "Tokenizer",
    "Transcript",
    "Verification",
    "bench",
    "compile",
    "inspect",
    "load",
    "perplexity",
    "transcribe",
    "verify",
]
