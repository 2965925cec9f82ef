from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _arrays, _native
from ._options import CompileOptions, ModelOptions, StrPath, by_input, qnn_libraries, with_lists, with_preprocessor
from ._resolve import export, is_module, is_path, resolve, scratch_folder
from ._results import Report
from ._samples import Source, chat_openings, sample_sources
from ._text import is_hub_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

# Where the data for each keyword is saved, which messages show.
FOLDERS = {"calibrate": "samples", "evaluate": "evaluation"}


def at_each_size(path: str, method: str, sets: Sequence[dict[str, Any]]) -> list[Source]:
    """The first size keeps the method's name, and the others add theirs to it, as in forward_1x128."""
    varying = [name for name in sorted(sets[0]) if any(each.get(name) != sets[0][name] for each in sets)]
    suffixes = ["".join("_" + "x".join(map(str, each.get(name, ()))) for name in varying) for each in sets]
    return [(path, method + (suffixes[k] if k else ""), each) for k, each in enumerate(sets)]


def shape_sets(shapes: Any) -> list[dict[str, Any]]:
    several = isinstance(shapes, list | tuple) and any(isinstance(each, Mapping | Sequence) for each in shapes)
    return [by_input(each) for each in shapes] if several else [by_input(shapes)]


def options_help() -> str:
    """A line for each row of the library's table, indented as the arguments in compile's docstring are."""
    indent = " " * (4 if sys.version_info >= (3, 13) else 8)
    return "".join(
        f"{indent}{keyword}: {about}{': ' + ', '.join(choices) if choices else ''}.\n"
        for keyword, about, choices in _native.compile_options()
    )


def on_numpy_arrays(metric: Callable[[list[Any], list[Any]], float]) -> Callable[..., float]:
    def call(*sides: list[_arrays.Raw]) -> float:
        return float(metric(*([_arrays.received(raw, False) for raw in side] for side in sides)))

    return call


def default_output(model: StrPath) -> StrPath:
    """A checkpoint's name has no extension, though it may have a dot, as Llama-3.2-1B does."""
    if is_hub_name(model):
        return f"{Path(model).name}.pte"
    beside = Path(f"{os.path.abspath(model)}.pte") if os.path.isdir(model) else Path(model).with_suffix(".pte")
    if not beside.parent.is_dir() or os.access(beside.parent, os.W_OK) or not os.access(".", os.W_OK):
        return beside
    warnings.warn(f"the folder of {model} is read-only, so {beside.name} goes in the current one", stacklevel=3)
    return beside.name


def compile(
    model: StrPath | Mapping[str, Any] | Any,
    output: StrPath | None = None,
    *,
    example_inputs: Any = None,
    example_kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    tokenizer: StrPath | None = None,
    metrics: Mapping[str, Callable[[list[Any], list[Any]], float]] | None = None,
    progress: Callable[[str, int, int], object] | None = None,
    **options: Unpack[CompileOptions],
) -> Report:
    """Writes an ExecuTorch program. After an exception, Ctrl-C included, no file has changed.

    `calibrate` and `evaluate` take batches too, such as a DataLoader's: tensors, tuples or dicts, with or without
    labels. They are cut or joined to the model's batch size. With several methods each is a dict, and for a language
    model it may be a text or tokens. An embedder or another text model takes a file of texts, or a list of them.
    `bounds`, `shapes`, `layers`, `targets` and `constants` are dicts, and `shapes`
    may be a list of them.

    Raises:
        Error: The model, a file or an option was refused.

    Args:
        model: A .pt2's path, an ExportedProgram, a module, or a checkpoint's folder or hub name.
            A dict of paths or programs gives a method for each.
        output: The .pte. For a path, the default is the model's name with .pte.
        example_inputs: For a module: a tensor, a tuple of arguments, or a dict of keyword arguments.
        example_kwargs: Keyword arguments besides a tuple of them.
        dynamic_shapes: For a module, as torch.export.export takes it.
        tokenizer: The folder or hub name whose tokenizer reads a text. The default is the checkpoint's own.
        metrics: Further task figures, by name. Each function takes one sample's outputs from the float model and
            from the quantized one, as two lists of NumPy arrays, and returns a score, of which higher is better.
        progress: Called with a task's name, the steps done and their total.
    """
    if output is None and not is_path(model):
        raise TypeError('a model that is not a file needs an output, such as "model.pte"')
    output = default_output(model) if output is None else output  # type: ignore[arg-type]
    data: dict[str, Any] = {name: options.get(name) for name in FOLDERS}
    data = {name: samples for name, samples in data.items() if samples is not None}
    if tokenizer is not None and not data and not options.get("quantize"):
        raise TypeError("tokenizer needs calibrate or quantize")
    if metrics and not options.get("quantize"):
        raise TypeError("metrics needs quantize")
    exporting = {"example_inputs": example_inputs, "example_kwargs": example_kwargs, "dynamic_shapes": dynamic_shapes}
    for name, value in exporting.items():
        if value is not None and not is_module(model):
            raise TypeError(f"{name} needs a module; an export has its own")

    sets = shape_sets(options.get("shapes"))
    given: dict[str, Any] = with_preprocessor(with_lists(options)) | {
        "shapes": sets[0] if len(sets) == 1 else {},
        **{name: [] for name in data},
        "metrics": {name: on_numpy_arrays(metric) for name, metric in (metrics or {}).items()},
        "qnn_libs": qnn_libraries(options.get("qnn_libs")),
        "log": lambda text: sys.stderr.write(text),
        "progress": progress,
    }
    # Before the export, which takes a while.
    _native.check_compile_options(given)

    if is_module(model):
        model = export(model, example_inputs, example_kwargs, dynamic_shapes)
    if not isinstance(model, Mapping):
        model, data = {"forward": model}, {name: {"forward": samples} for name, samples in data.items()}
    for name, by_method in data.items():
        if not (isinstance(by_method, Mapping) and set(by_method) <= set(model)):
            raise TypeError(f"{name} must be a dict with the data for each of {', '.join(model)}")
    if len(sets) > 1 and len(model) > 1:
        raise TypeError("a list of shapes is for one model")

    written = [output, *(given.get(name) for name in ("weights", "report", "save_statistics"))]
    outputs = [os.fspath(path) for path in written if path]
    with scratch_folder() as folder:
        resolved = {
            method: resolve(
                each, folder / f"model{k or ''}", given, shapes=sets, among_several=len(model) > 1, outputs=outputs
            )
            for k, (method, each) in enumerate(model.items())
        }
        # A bound or shape may be for another method's input, and is then the library's to sort out.
        names = {*ModelOptions.__annotations__, "shapes"} - {
            "weights",
            *(("bounds", "shapes") if len(model) > 1 else ()),
        }
        reading = {name: value for name, value in given.items() if name in names}
        for name, by_method in data.items():
            given[name] = [
                source
                for k, (method, samples) in enumerate(by_method.items())
                for source in sample_sources(
                    samples,
                    resolved[method],
                    method,
                    reading,
                    folder / f"{FOLDERS[name]}{k or ''}",
                    tokenizer,
                    sets if len(sets) > 1 else (),
                )
            ]
        if len(resolved) == 1:
            given["chat_openings"] = partial(chat_openings, tokenizer or next(iter(resolved.values())).tokenizer)
        sizes = sets if len(sets) > 1 else [{}]
        sources = [source for method, each in resolved.items() for source in at_each_size(each.path, method, sizes)]
        return Report(_native.compile(sources, os.fspath(output), given))


compile.__doc__ = (compile.__doc__ or "").rstrip(" ") + options_help()
