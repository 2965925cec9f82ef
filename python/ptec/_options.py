"""The keywords' types. What they mean, and which need which, is in the library's table of options."""

import logging
import os
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, TypedDict

from ._hub import preprocessor_folder
from ._text import is_hub_name

StrPath = str | os.PathLike[str]
Shapes = Sequence[int] | Mapping[str, Sequence[int]]


Constant = bool | int | float | str


class ModelOptions(TypedDict, total=False):
    bounds: int | Mapping[str, int] | None
    dtype: str | None
    custom_ops: str | Iterable[str]
    drop_checks: bool
    context: int | None
    chunk: int | None
    all_logits: bool
    ignore_unknown_keys: bool
    weights: StrPath | None
    qnn_libs: StrPath | None
    qnn_any_version: bool
    preprocessor: StrPath | None
    resize: int | Sequence[int] | None
    crop: int | Sequence[int] | None
    fit: str | None
    resample: str | None
    mean: float | Sequence[float] | None
    std: float | Sequence[float] | None
    sample_rate: int | None
    sound_features: str | None


class LoadOptions(ModelOptions, total=False):
    shapes: Shapes | None
    method: str
    on: str


class QuantizeOptions(TypedDict, total=False):
    quantize: str | None
    calibrate: StrPath | Iterable[Any] | None
    kv_cache: str | None
    group_size: int | None
    layers: Mapping[str, str] | None
    keep_float: str | Iterable[str]
    min_snr: float | None
    max_size: str | int | None
    ranges: str | None
    without: str | Iterable[str]
    statistics: StrPath | None


class EngineOptions(LoadOptions, QuantizeOptions, total=False):
    """For a model that is quantized as it is loaded."""


class CompileOptions(ModelOptions, QuantizeOptions, total=False):
    shapes: Shapes | Sequence[Shapes] | None
    backend: str | None
    require_full: bool
    verify: bool
    report: StrPath | None
    profile: bool
    list_ops: bool
    runtime: str | None
    cpu: str | None
    weight_budget: int | None
    constants: Mapping[str, Constant | Sequence[Constant]] | None
    state: str | None
    uint8_io: bool
    channels_last_io: bool
    rgb_io: bool
    bicubic_as_bilinear: bool
    evaluate: StrPath | Iterable[Any] | None
    task: str | None
    score_threshold: float | None
    targets: Mapping[str, float] | None
    compare: str | Iterable[str]
    save_statistics: StrPath | None
    soc: str | None
    keep_cpu: str | Iterable[str]
    check: bool | None
    performance: str | None
    optimization: int | None
    share_weights: bool
    context_limit: int | None
    dump_after: str | Iterable[str]
    skip_passes: str | Iterable[str]
    time_passes: bool
    verify_passes: bool


def say(line: str, is_warning: bool) -> None:
    """The library calls this with how it reads samples, and what it leaves out."""
    if is_warning:
        warnings.warn(line, stacklevel=3)
    else:
        logging.getLogger("ptec").info(line)


def by_input(value: Any) -> dict[str, Any]:
    """The empty name stands for the inputs that are not named."""
    return {} if value is None else dict(value) if isinstance(value, Mapping) else {"": value}


def qnn_libraries(given: StrPath | None) -> str | None:
    """The library looks in the active environment, which need not be the one that is running."""
    if given is not None or os.environ.get("QNN_SDK_ROOT"):
        return None if given is None else os.fspath(given)
    spec = find_spec("onnxruntime_qnn")
    folders = spec.submodule_search_locations if spec else None
    return next((folder for folder in folders or () if os.path.exists(f"{folder}/libQnnHtp.so")), None)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise TypeError(f"there is no option called {unknown[0]}; there are {', '.join(known)}")


def with_lists(given: Mapping[str, Any]) -> dict[str, Any]:
    """The options may be read more than once, and an iterator would then be empty."""
    if isinstance(size := given.get("max_size"), int):
        given = {**given, "max_size": str(size)}
    return {
        name: list(value) if isinstance(value, Iterator) and name not in ("calibrate", "evaluate") else value
        for name, value in given.items()
    }


def with_preprocessor(given: dict[str, Any]) -> dict[str, Any]:
    """A hub name becomes the folder that has its settings."""
    name = given.get("preprocessor")
    return given | {"preprocessor": preprocessor_folder(str(name))} if is_hub_name(name) else given


def load_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """With the defaults that only this process knows."""
    python = os.environ.get("PTEC_PYTHON") or sys.executable
    return {**with_preprocessor(with_lists(given)), "qnn_libs": qnn_libraries(given.get("qnn_libs")), "python": python}
