"""Models and samples that are in memory, as the files that the library reads."""

import json
import operator
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from itertools import chain, compress, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _native
from ._errors import Error
from ._hub import PROCESSOR_FILES, download_for_export, exportable
from ._options import QuantizeOptions, StrPath, load_options, say
from ._sentences import TextInputs, save_texts, text_inputs, texts_in
from ._signature import Signature
from ._text import (
    ARRAY_SUFFIXES,
    Tokenizer,
    base_folder,
    download_weights,
    has_any,
    is_hub_name,
    local,
    read_text,
    save_tokens,
)

Sample = list[NDArray[Any]]
# Those that decide the sizes at which a checkpoint is exported, besides `shapes`.
SIZING_OPTIONS = ("bounds", "context", "chunk", "all_logits", "backend", "quantize")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Errors name its files without it, since it is gone by the time that they are read."""
    with TemporaryDirectory(prefix="ptec-") as folder:
        try:
            yield Path(folder)
        except Error as error:
            message, remedy, *notes = (
                text.replace(folder + os.sep, "") for text in (error.message, error.remedy, *error.notes)
            )
            raise Error(message, notes, remedy) from None


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def listed_if_paths(data: Any) -> Any:
    """An iterator of paths, such as Path.glob's, as a sorted list. Any other gives the same items as before."""
    if not isinstance(data, Iterator):
        return data
    first = list(islice(data, 1))
    return (
        sorted(chain(first, data), key=os.fspath) if first and isinstance(first[0], os.PathLike) else chain(first, data)
    )


def paths_in(data: object) -> list[str]:
    """Empty unless it is a path, or a list or tuple of them."""
    given: Any = data if isinstance(data, list | tuple) else [data]
    return [os.fspath(path) for path in given] if all(map(is_path, given)) else []


def is_module(value: object) -> bool:
    return (torch := _arrays.loaded_torch()) is not None and isinstance(value, torch.nn.Module)


def export(module: Any, inputs: Any, kwargs: Mapping[str, Any] | None, dynamic_shapes: Any) -> Any:
    """In eval mode. The module is left in the mode that it had."""
    if inputs is None and kwargs is None:
        raise TypeError("a module needs example_inputs, such as example_inputs=(torch.randn(1, 3, 224, 224),)")
    if isinstance(inputs, Mapping) and kwargs is None:
        inputs, kwargs = None, inputs
    args = () if inputs is None else tuple(inputs) if isinstance(inputs, tuple | list) else (inputs,)
    torch = _arrays.loaded_torch()

    # A view would be saved with all of the data set behind it, and one tensor given twice would be traced as one input.
    def own(leaf: Any) -> Any:
        if isinstance(leaf, np.ndarray):
            return torch.from_numpy(leaf.copy())
        return leaf.detach().clone() if _arrays.is_tensor(leaf) else leaf

    args, kwargs = import_module("torch.utils._pytree").tree_map(own, (args, dict(kwargs or {})))
    modes = [(part, part.training) for part in module.modules()]
    try:
        # A module that came from an export refuses, and has no modes any more.
        with suppress(NotImplementedError):
            module.eval()
        return torch.export.export(module, args, kwargs, dynamic_shapes=dynamic_shapes)
    finally:
        # A module may do more in train() than set its flag.
        with suppress(NotImplementedError):
            module.train(modes[0][1])
        for part, training in modes:
            part.training = training


def by_name(model: StrPath, scratch: Path, options: Mapping[str, Any], shapes: Sequence[Any]) -> str:
    """The model's own path or a hub name's folder. A checkpoint that ptec does not build is exported in `scratch`."""
    name, folder = os.fspath(model), local(model, weights=False)
    if not _native.needs_export(folder):
        base_folder(download_weights(name, Path(folder)) if is_hub_name(model) else Path(folder), weights=True)
        return folder
    sizing = {key: options[key] for key in SIZING_OPTIONS if options.get(key) is not None}
    each_size = [{"shapes": each} for each in shapes or [options.get("shapes")]]
    scratch.mkdir()
    try:
        if is_hub_name(model):
            download_for_export(name, Path(folder))
        say(f"exporting {name} with PyTorch", is_warning=False)
        return _native.export_checkpoint(folder, str(scratch), sizing, each_size, sys.executable)
    except Error as error:
        raise Error(f"{name}: {error.message}", error.notes, error.remedy) from None


def settings_for_samples(model: StrPath) -> str | None:
    """The checkpoint's folder, if it says how to prepare pictures or sound."""
    folder = Path(local(model, weights=False))
    return str(folder.absolute()) if has_any(folder, PROCESSOR_FILES) or exportable(folder).is_timm else None


def saved(model: Any, path: Path, options: Mapping[str, Any], shapes: Sequence[Any] = ()) -> str:
    """What the library can read. Whatever has to be written for that is at `path`, or in a folder beside it."""
    if is_path(model):
        return by_name(model, path.with_suffix(""), options, shapes)
    torch = _arrays.loaded_torch()
    if torch is None or not isinstance(model, torch.export.ExportedProgram):
        raise TypeError(f"the model must be a path or an ExportedProgram, not {type(model).__name__}")
    torch.export.save(model, path)
    return str(path)


def fixed_batch(model: str, options: Mapping[str, Any]) -> int | None:
    """The size of the first axis, if it is fixed and all inputs share it."""
    types = [entry["type"] for entry in json.loads(_native.inspect(model, False, options)[0])["inputs"]]
    firsts = {found[1] for text in types if (found := re.match(r"\w+\[([^,\]]*)", text))}
    return int(first) if len(firsts) == 1 and (first := firsts.pop()).isdigit() else None


def rebatched(samples: Iterable[Sample], size: int) -> Iterator[Sample]:
    """Cuts and joins samples to `size` rows each. Rows that are left over are dropped, with a warning."""
    dropped = 0
    rest: Sample = []
    for sample in samples:
        if any(x.ndim == 0 or len(x) != len(sample[0]) for x in sample):
            yield sample  # The library says what is wrong with it.
            continue
        if rest and all(a.shape[1:] == b.shape[1:] for a, b in zip(rest, sample, strict=True)):
            sample = [np.concatenate(pair) for pair in zip(rest, sample, strict=True)]
        elif rest:
            dropped += len(rest[0])
        whole = len(sample[0]) // size * size
        for start in range(0, whole, size):
            yield [x[start : start + size] for x in sample]
        rest = [x[whole:].copy() for x in sample] if whole < len(sample[0]) else []
    if dropped := dropped + (len(rest[0]) if rest else 0):
        warnings.warn(
            f"the model takes a batch of {size}, so {dropped} of the samples' rows are left out", stacklevel=2
        )


def batches_of(data: Any) -> Iterable[Any]:
    """An array, a dict or a tuple of arrays is one batch, as it is for `example_inputs`."""
    flat = isinstance(data, tuple) and len(data) > 0 and all(map(_arrays.is_array, data))
    return [data] if flat or _arrays.is_array(data) or isinstance(data, Mapping) else data


def is_text(value: object) -> bool:
    """Whether it is the text itself: it has a space or a line break, and is not named as a file is."""
    if not isinstance(value, str) or not re.search(r"\s", value) or os.path.exists(value):
        return False
    return "\n" in value or not value.endswith((".txt", ".md", ".raw", *ARRAY_SUFFIXES))


def token_file(text: Any, tokenizer: Callable[[], Tokenizer], path: Path) -> str:
    """A file or folder of tokens as it is. A text, a file of text, or tokens, are saved at `path`."""
    if is_text(text):
        return save_tokens(path, tokenizer().encode(text))
    if not is_path(text):
        return save_tokens(
            path, [operator.index(token) for token in (text.tolist() if _arrays.is_array(text) else text)]
        )
    if str(os.fspath(text)).lower().endswith((*ARRAY_SUFFIXES, ".wav", ".flac")) or os.path.isdir(text):
        return str(os.fspath(text))
    words = read_text(text)
    return save_tokens(path, tokenizer().encode(words))


def text_samples(data: Any, tokenizer: StrPath, folder: Path) -> list[str]:
    """For a language model: one text in any form that `token_file` takes, or several."""
    texts = [data] if is_path(data) else data.tolist() if _arrays.is_array(data) else list(data)
    if not texts:
        raise Error("the calibration data is empty", remedy="give more; an iterator that has been used is empty")
    texts = [texts] if isinstance(texts[0], int | np.integer) else texts
    folder.mkdir()
    shared = cache(lambda: Tokenizer(tokenizer))
    return [token_file(text, shared, folder / f"{k}.npy") for k, text in enumerate(texts)]


def whole_text_samples(data: Any, tokenizer: StrPath, models: Sequence[TextInputs], folder: Path) -> list[str]:
    """For a model that takes a text in each call: files of them, or the texts themselves."""
    given = [data] if is_path(data) else list(data)
    is_file = [not isinstance(each, str) or os.path.exists(each) or each.endswith(".txt") for each in given]
    groups = [texts_in(os.fspath(path)) for path in compress(given, is_file)]
    if texts := {f"text {k + 1}": text for k, text in enumerate(given) if not is_file[k]}:
        groups.append(texts)
    shared, folders = Tokenizer(tokenizer), [folder / str(k) for k in range(len(groups))]
    for group, inside in zip(groups, folders, strict=True):
        inside.mkdir(parents=True)
        say(save_texts(group, shared, models, inside), is_warning=False)
    return list(map(str, folders))


def has_text(data: Any) -> bool:
    given = data if isinstance(data, list | tuple) else [data]
    return any(is_text(each) or (is_path(each) and os.fspath(each).endswith(".txt")) for each in given)


def sample_paths(
    data: Any,
    model: str,
    options: Mapping[str, Any],
    folder: Path,
    tokenizer: StrPath | None,
    shapes: Sequence[Any] = (),
) -> list[str]:
    """Goes through `data` once. Calibration reads samples more than once, and from files it holds one at a time."""
    data = listed_if_paths(data)
    if has_text(data) and not os.path.isdir(model):
        # The export of a checkpoint has its tokenizer beside it.
        beside = Path(model).parent
        tokenizer = tokenizer or (beside if beside.parent == folder.parent else model)
        each_size = [{**options, "shapes": each} for each in shapes] or [dict(options)]
        found = [text_inputs(_native.inspect(model, False, each)[0]) for each in each_size]
        if models := [inputs for inputs in found if inputs]:
            return whole_text_samples(data, tokenizer, models, folder)
    if tokenizer is not None or os.path.isdir(model):
        return text_samples(data, tokenizer or model, folder)
    if paths := paths_in(data):
        return paths
    signature = Signature(_native.load(model, options, 1))
    batches = batches_of(data)
    samples: Iterable[Sample] = ([_arrays.to_numpy(x) for x in signature.arrays_in(batch)] for batch in batches)
    if size := fixed_batch(model, options):
        samples = rebatched(samples, size)
    folder.mkdir()
    for k, sample in enumerate(samples):
        np.savez(folder / f"{k}.npz", *sample)
    if not any(folder.iterdir()):
        raise Error(
            f"the calibration data does not fill one batch of {size}" if size else "the calibration data is empty",
            remedy="give more; an iterator that has been used is empty",
        )
    return [str(folder)]


def engine_options(given: Mapping[str, Any], model: str, tokenizer: StrPath | None, folder: Path) -> dict[str, Any]:
    """EngineOptions as the binding reads them. Samples are saved in `folder`."""
    options = load_options(given)
    if (data := given.get("calibrate")) is None:
        return options
    reading = {name: value for name, value in options.items() if name not in QuantizeOptions.__annotations__}
    paths = sample_paths(data, model, reading, folder / "samples", tokenizer) if given.get("quantize") else []
    return options | {"calibrate": [(path, "forward", {}) for path in paths]}
