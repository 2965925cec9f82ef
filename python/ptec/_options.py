"""Keywords, in the forms that the binding reads."""

import os
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any, TypedDict

StrPath = str | os.PathLike[str]
Shapes = Sequence[int] | Mapping[str, Sequence[int]]


class LoadOptions(TypedDict, total=False):
    bounds: int | Mapping[str, int]
    shapes: Shapes
    dtype: str
    custom_ops: str | Iterable[str]
    drop_checks: bool
    context: int
    chunk: int
    all_logits: bool
    method: str
    weights: StrPath
    qnn_libs: StrPath
    qnn_any_version: bool
    on: str


class EngineOptions(LoadOptions, total=False):
    """For a model that is quantized as it is loaded."""

    quantize: str | None
    calibrate: StrPath | Iterable[Any]
    group_size: int
    layers: Mapping[str, str]
    keep_float: str | Iterable[str]
    min_snr: float
    ranges: str
    without: str | Iterable[str]
    statistics: StrPath


def path_or_none(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


def listed(names: str | Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def by_input(value: Any) -> dict[str, Any]:
    """The empty name stands for the inputs that are not named."""
    return {} if value is None else dict(value) if isinstance(value, Mapping) else {"": value}


def qnn_libraries(given: StrPath | None) -> str | None:
    """The library looks in the active environment, which need not be the one that is running."""
    if given is not None or os.environ.get("QNN_SDK_ROOT"):
        return path_or_none(given)
    spec = find_spec("onnxruntime_qnn")
    folders = spec.submodule_search_locations if spec else None
    return next((folder for folder in folders or () if os.path.exists(f"{folder}/libQnnHtp.so")), None)


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    if unknown := sorted(set(given) - set(known)):
        raise TypeError(f"there is no option called {unknown[0]}; there are {', '.join(known)}")


def layer_schemes(layers: Mapping[str, str] | None, keep_float: str | Iterable[str]) -> list[tuple[str, str]]:
    return [*(layers or {}).items(), *((pattern, "float") for pattern in listed(keep_float))]


def load_options(given: Mapping[str, Any]) -> dict[str, Any]:
    check_names(given, LoadOptions.__annotations__)
    return {
        **given,
        "bounds": by_input(given.get("bounds")),
        "shapes": by_input(given.get("shapes")),
        "custom_ops": listed(given.get("custom_ops", ())),
        "drop_checks": bool(given.get("drop_checks")),
        "all_logits": bool(given.get("all_logits")),
        "weights": path_or_none(given.get("weights")),
        "qnn_libs": qnn_libraries(given.get("qnn_libs")),
        "qnn_any_version": bool(given.get("qnn_any_version")),
        "python": os.environ.get("PTEC_PYTHON") or sys.executable,
    }
