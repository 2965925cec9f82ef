"""Samples that are in memory or are text, as the files that the library reads."""

import json
import operator
import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import chain, compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays, _native
from ._errors import Error
from ._options import QuantizeOptions, StrPath, load_options, say
from ._resolve import Resolved, is_path
from ._sentences import TextInputs, save_texts, text_inputs, texts_in
from ._signature import Signature
from ._text import ARRAY_SUFFIXES, Tokenizer, read_text, save_tokens

Sample = list[NDArray[Any]]
Source = tuple[str, str, dict[str, Any]]  # A path, a method and shapes.
# Files that the library reads itself.
SAMPLE_SUFFIXES = (*ARRAY_SUFFIXES, ".wav", ".flac", ".jpg", ".jpeg", ".jpe", ".jfif", ".png")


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
    return "\n" in value or not value.lower().endswith((".txt", ".md", ".raw", *SAMPLE_SUFFIXES))


def token_file(text: Any, tokenizer: Callable[[], Tokenizer], path: Path) -> str:
    """A file or folder of samples as it is. A text, a file of text, or tokens, are saved at `path`."""
    if is_text(text):
        return save_tokens(path, tokenizer().encode(text))
    if not is_path(text):
        return save_tokens(
            path, [operator.index(token) for token in (text.tolist() if _arrays.is_array(text) else text)]
        )
    if str(os.fspath(text)).lower().endswith(SAMPLE_SUFFIXES) or os.path.isdir(text):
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
    model: Resolved,
    options: Mapping[str, Any],
    folder: Path,
    tokenizer: StrPath | None,
    shapes: Sequence[Any] = (),
) -> list[str]:
    """Goes through `data` once. Calibration reads samples more than once, and from files it holds one at a time."""
    data = listed_if_paths(data)
    if has_text(data) and not model.is_checkpoint:
        tokenizer = tokenizer or model.tokenizer
        each_size = [{**options, "shapes": each} for each in shapes] or [dict(options)]
        found = [text_inputs(_native.inspect(model.path, False, each)[0]) for each in each_size]
        if models := [inputs for inputs in found if inputs]:
            return whole_text_samples(data, tokenizer, models, folder)
    if tokenizer is not None or model.is_checkpoint:
        return text_samples(data, tokenizer or model.tokenizer, folder)
    return array_samples(data, model.path, options, folder)


def array_samples(data: Any, model: str, options: Mapping[str, Any], folder: Path) -> list[str]:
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


def sample_sources(
    data: Any,
    model: Resolved,
    method: str,
    options: Mapping[str, Any],
    folder: Path,
    tokenizer: StrPath | None,
    shapes: Sequence[Any] = (),
) -> list[Source]:
    """For a checkpoint that makes several methods, `data` may be a dict with that of each."""
    if not (model.is_checkpoint and isinstance(data, Mapping)):
        return [(path, method, {}) for path in sample_paths(data, model, options, folder, tokenizer, shapes)]
    folder.mkdir()
    sources: list[Source] = []
    for k, (own, given) in enumerate(data.items()):
        samples, inside = listed_if_paths(given), folder / str(k)
        if own == method or has_text(samples):
            paths = sample_paths(samples, model, options, inside, tokenizer)
        else:
            paths = array_samples(samples, model.path, {**options, "method": own}, inside)
        sources += [(path, own, {}) for path in paths]
    return sources


def chat_openings(tokenizer: StrPath) -> list[list[int]]:
    """A checkpoint compiles with no tokenizer, and the summary shows whether there were chats."""
    try:
        return Tokenizer(tokenizer).chat_openings() if tokenizer else []
    except Error as error:
        say(f"the calibration text has no chats: {error.message}", False)
        return []


def engine_options(
    given: Mapping[str, Any], model: Resolved, tokenizer: StrPath | None, folder: Path
) -> dict[str, Any]:
    """EngineOptions as the binding reads them. Samples are saved in `folder`."""
    options = load_options(given)
    if given.get("quantize"):
        options = options | {"chat_openings": partial(chat_openings, tokenizer or model.tokenizer)}
    if (data := given.get("calibrate")) is None:
        return options
    for_quantizing = {*QuantizeOptions.__annotations__, "chat_openings"}
    reading = {name: value for name, value in options.items() if name not in for_quantizing}
    if not given.get("quantize"):
        return options | {"calibrate": []}
    return options | {"calibrate": sample_sources(data, model, "forward", reading, folder / "samples", tokenizer)}
