import os
import sys
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from . import _native
from ._exports import export, is_module, is_path, sample_paths, saved, scratch_folder
from ._options import Shapes, StrPath, by_input, layer_schemes, listed, load_options, path_or_none
from ._results import Report
from ._text import is_hub_name

Constant = bool | int | float | str
Source = tuple[str, str, dict[str, Any]]


def at_each_size(path: str, method: str, sets: Sequence[dict[str, Any]]) -> list[Source]:
    """The first size keeps the method's name, and the others add theirs to it, as in forward_1x128."""
    varying = [name for name in sorted(sets[0]) if any(each.get(name) != sets[0][name] for each in sets)]
    suffixes = ["".join("_" + "x".join(map(str, each.get(name, ()))) for name in varying) for each in sets]
    return [(path, method + (suffixes[k] if k else ""), each) for k, each in enumerate(sets)]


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
    backend: str | None = None,
    verify: bool = False,
    require_full: bool = False,
    runtime: str | None = None,
    constants: Mapping[str, Constant | Sequence[Constant]] | None = None,
    state: str | None = None,
    weights: StrPath | None = None,
    report: StrPath | None = None,
    profile: bool = False,
    list_ops: bool = True,
    bounds: int | Mapping[str, int] | None = None,
    shapes: Shapes | Sequence[Shapes] | None = None,
    dtype: str | None = None,
    custom_ops: str | Iterable[str] = (),
    drop_checks: bool = False,
    context: int | None = None,
    chunk: int | None = None,
    all_logits: bool = False,
    uint8_io: bool = False,
    channels_last_io: bool = False,
    bicubic_as_bilinear: bool = False,
    quantize: str | None = None,
    calibrate: StrPath | Iterable[Any] | None = None,
    tokenizer: StrPath | None = None,
    group_size: int | None = None,
    layers: Mapping[str, str] | None = None,
    keep_float: str | Iterable[str] = (),
    min_snr: float | None = None,
    ranges: str | None = None,
    without: str | Iterable[str] = (),
    statistics: StrPath | None = None,
    save_statistics: StrPath | None = None,
    soc: str | None = None,
    keep_cpu: str | Iterable[str] = (),
    check: bool | None = None,
    performance: str | None = None,
    optimization: int | None = None,
    share_weights: bool = True,
    qnn_libs: StrPath | None = None,
    qnn_any_version: bool = False,
    skip_passes: str | Iterable[str] = (),
    dump_after: str | Iterable[str] = (),
    time_passes: bool = False,
    verify_passes: bool = False,
    progress: Callable[[str, int, int], object] | None = None,
) -> Report:
    """Writes an ExecuTorch program. After an exception, Ctrl-C included, no file has changed.

    Args:
        model: A .pt2's path, an ExportedProgram, a module, or a checkpoint's folder or hub name.
            A dict of paths or programs gives a method for each.
        output: The .pte. For a path, the default is the model's name with .pte.
        example_inputs: For a module: a tensor, a tuple of arguments, or a dict of keyword arguments.
        example_kwargs: Keyword arguments besides a tuple of them.
        dynamic_shapes: For a module, as torch.export.export takes it.
        backend: "xnnpack", "qnn" or "portable". The default is xnnpack, unless the scheme is one of QNN's.
        verify: Run the program beside the export, and refuse to write one that differs.
        require_full: Refuse a model unless all of it goes to the backend.
        runtime: The oldest ExecuTorch that must run it, such as "1.5".
        constants: Methods that return these values, such as {"get_max_seq_len": 128}.
        state: "shared" or "separate", for a buffer that one method writes and another reads.
        weights: A .ptd, to hold the weights apart.
        report: A .json or .html file, to hold the report.
        profile: Time the program on ptec's engine, for the report. That is after the program is in place.
        list_ops: List every op, from which the HTML report draws the model.
        bounds: Upper bounds for sizes that vary, such as {"tokens:1": 256}, or one for all that have none.
        shapes: Fixed sizes for dynamic inputs, such as {"image": (1, 3, 224, 224)}. A list gives a method for each.
        dtype: "f16" or "f32" converts the model's floats, inputs and outputs too.
        custom_ops: Ops to pass through to the app's kernels, by name or by the schema of their out variant.
        drop_checks: Leave out the export's guards on sizes and its assertions on data.
        context: For a checkpoint: how many tokens the cache holds. The default is 2048, or the model's limit.
        chunk: For a checkpoint: the most tokens in one call. The default is 128.
        all_logits: For a checkpoint: give logits for every token of a call, not just the last.
        uint8_io: Pass quantized inputs and outputs as bytes.
        channels_last_io: Pass those of rank 4 as [batch, height, width, channels].
        bicubic_as_bilinear: Resize more quickly, with other results.
        quantize: A scheme, such as "int8" or "int8-dynamic".
        calibrate: Batches, such as a DataLoader's: tensors, tuples or dicts, with or without labels. They are cut or
            joined to the model's batch size. Or files of inputs, or folders. With several methods, a dict of these.
            For a language model: a text, a file of text, tokens, or a list of those.
        tokenizer: The folder or hub name whose tokenizer reads that text. The default is the checkpoint's own.
        group_size: How many 4-bit weights share a scale. The default is 32.
        layers: Other schemes for the modules that match a pattern, in which * is any text. The last match counts.
        keep_float: Patterns of modules to leave in float.
        min_snr: Raise layers in precision until every output reaches this many dB.
        ranges: "least-error", "percentile" or "min-max".
        without: Quantization techniques to leave out.
        statistics: A file to read in place of calibrating.
        save_statistics: Where to write such a file.
        soc: Qualcomm's chip. The default is SM8650.
        keep_cpu: Patterns of modules or ops to keep off the NPU.
        check: Run the NPU's partitions on the emulator, and move what it gets wrong. The default is to do so if that
            takes under about half a minute.
        performance: How the runtime clocks the NPU.
        optimization: How hard Qualcomm's compiler tries, from 1 to the default of 3.
        share_weights: Between methods, on the chips that can.
        qnn_libs: The folder of Qualcomm's libraries, or of their SDK.
        qnn_any_version: Accept a release of them that ptec was not tested with.
        skip_passes: Optimizations to leave out.
        dump_after: Print the graph to stderr after these passes, or after "all".
        time_passes: Print how long each pass takes.
        verify_passes: Check the graph after every pass.
        progress: Called with a task's name, the steps done and their total.

    Raises:
        Error: The model, a file or an option was refused.
    """
    if output is None and not is_path(model):
        raise TypeError('a model that is not a file needs an output, such as "model.pte"')
    output = default_output(model) if output is None else output  # type: ignore[arg-type]
    backend = backend or _native.backend_for(quantize or "")
    if backend == "qnn" and calibrate is not None:
        quantize = quantize or "fp16"
    schemes = layer_schemes(layers, keep_float)
    quantization = {
        "group_size": group_size,
        "min_snr": min_snr,
        "ranges": ranges,
        "without": listed(without) or None,
        "statistics": path_or_none(statistics),
        "save_statistics": path_or_none(save_statistics),
    }
    npu = {
        "soc": soc,
        "keep_cpu": listed(keep_cpu) or None,
        "check": None if check is None else bool(check),
        "performance": performance,
        "optimization": optimization,
    }
    exporting = {"example_inputs": example_inputs, "example_kwargs": example_kwargs, "dynamic_shapes": dynamic_shapes}
    groups: list[tuple[dict[str, Any], bool, str]] = [
        ({**quantization, "calibrate": calibrate, "layers or keep_float": schemes or None}, bool(quantize), "quantize"),
        ({"tokenizer": tokenizer}, calibrate is not None, "calibrate"),
        (npu, backend == "qnn", 'backend="qnn"'),
        (exporting, is_module(model), "a module; an export has its own"),
    ]
    for group, allowed, need in groups:
        for name, value in group.items():
            if value is not None and not allowed:
                raise TypeError(f"{name} needs {need}")

    several = isinstance(shapes, list | tuple) and any(isinstance(each, Mapping | Sequence) for each in shapes)
    sets = [by_input(each) for each in shapes] if several and shapes else [by_input(shapes)]
    decoding = {"context": context, "chunk": chunk, "all_logits": all_logits}
    reading = load_options(
        {
            "bounds": bounds,
            "dtype": dtype,
            "custom_ops": custom_ops,
            "drop_checks": drop_checks,
            "qnn_libs": qnn_libs,
            **decoding,
        }
    )
    reading["shapes"] = sets[0] if len(sets) == 1 else {}
    options = {
        **reading,
        **quantization,
        **npu,
        "backend": backend,
        "verify": bool(verify),
        "require_full": bool(require_full),
        "runtime": runtime,
        "constants": [(name, v if isinstance(v, list | tuple) else [v]) for name, v in (constants or {}).items()],
        "state": state,
        "weights": path_or_none(weights),
        "report": path_or_none(report),
        "profile": bool(profile),
        "list_ops": bool(list_ops),
        "uint8_io": bool(uint8_io),
        "channels_last_io": bool(channels_last_io),
        "bicubic_as_bilinear": bool(bicubic_as_bilinear),
        "quantize": quantize,
        "layers": schemes,
        "share_weights": bool(share_weights),
        "qnn_any_version": bool(qnn_any_version),
        "skip_passes": listed(skip_passes),
        "dump_after": listed(dump_after),
        "time_passes": bool(time_passes),
        "verify_passes": bool(verify_passes),
        "log": lambda text: sys.stderr.write(text),
        "progress": progress,
    }

    if is_module(model):
        model = export(model, example_inputs, example_kwargs, dynamic_shapes)
    if not isinstance(model, Mapping):
        model, calibrate = {"forward": model}, None if calibrate is None else {"forward": calibrate}
    if calibrate is not None and not (isinstance(calibrate, Mapping) and set(calibrate) <= set(model)):
        raise TypeError(f"calibrate must be a dict with the data for each of {', '.join(model)}")
    if len(sets) > 1 and len(model) > 1:
        raise TypeError("a list of shapes is for one model")

    with scratch_folder() as folder:
        paths = {method: saved(each, folder / f"model{k or ''}.pt2") for k, (method, each) in enumerate(model.items())}
        # A bound or shape may be for another method's input, and is then the library's to sort out.
        own = reading if len(paths) == 1 else {**reading, "bounds": {}, "shapes": {}}
        options["samples"] = [
            (path, method, {})
            for k, (method, data) in enumerate((calibrate or {}).items())
            for path in sample_paths(data, paths[method], own, folder / f"samples{k or ''}", tokenizer)
        ]
        sizes = sets if len(sets) > 1 else [{}]
        sources = [source for method, path in paths.items() for source in at_each_size(path, method, sizes)]
        return Report(_native.compile(sources, os.fspath(output), options))
