"""Running, checking, describing and timing. These take LoadOptions as keywords, most of which `compile` describes."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from . import _arrays, _native
from ._errors import Error
from ._options import EngineOptions, LoadOptions, StrPath, load_options
from ._resolve import is_path, resolve, scratch_folder
from ._results import Benchmark, Description, RanOn, Verification
from ._samples import batches_of, engine_options, has_text, listed_if_paths, paths_in, sample_paths
from ._signature import Signature

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Model:
    """A model from `load`. Call it as you would the module.

    State carries over from one call to the next. Calls from several threads take turns.
    """

    def __init__(self, native: _native.Model) -> None:
        self._native, self._signature = native, Signature(native)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Takes NumPy arrays or PyTorch tensors, nested as in the export. Returns tensors if it was given any.

        It also takes the path of a picture, a recording or a file of arrays that makes one call.
        """
        if len(args) == 1 and not kwargs and is_path(args[0]) and all(port.is_array for port in self._signature.inputs):
            return self._call_on_file(args[0])
        inputs = self._signature.arrays(args, kwargs)
        return self._signature.results(self._native.run([_arrays.lent(x) for x in inputs]), inputs)

    def _call_on_file(self, path: StrPath) -> Any:
        calls = self._native.samples([os.fspath(path)])
        if len(calls) != 1:
            raise Error(f"{path} makes {len(calls)} calls", remedy="go through them with Model.samples")
        inputs = self._native.load_sample(calls[0])
        return self._signature.results(self._native.run(inputs), [_arrays.received(x, False) for x in inputs])

    def samples(self, *paths: StrPath) -> Iterator[tuple[str, list[Any]]]:
        """A name and the flattened inputs for each call that files of arrays, pictures and sound make, or folders."""
        for call in self._native.samples([os.fspath(path) for path in paths]):
            yield call.name, [_arrays.received(x, False) for x in self._native.load_sample(call)]

    def instance(self, threads: int = 0) -> Model:
        """Another, which shares this one's weights, starts from the initial state, and can run at the same time."""
        return Model(self._native.instance(threads))

    @property
    def ran_on(self) -> RanOn:
        """What runs it."""
        return RanOn(**json.loads(self._native.ran_on()))

    def __repr__(self) -> str:
        return f"<ptec.Model that takes {str(self._signature)!r}>"


def load(model: StrPath | Any, *, threads: int = 0, **options: Unpack[LoadOptions]) -> Model:
    """Loads a .pt2, a .pte, an ExportedProgram, or a checkpoint by its folder or hub name.

    0 threads means every CPU; results do not depend on it.
    For a .pte, `method` chooses a method other than forward, and `weights` names its .ptd.
    `on="executorch"` runs it on the installed stock runtime, in a process of its own. So do `verify` and `bench`.
    """
    with scratch_folder() as folder:
        found, given = resolve(model, folder / "model", options), load_options(options)
        # Pictures and sound are read after the export has gone, with the settings beside it.
        if found.exported_from and not given.get("preprocessor"):
            given["preprocessor"] = found.exported_preprocessor()
        return Model(_native.load(found.path, given, threads))


def _calls(path: str, batches: Iterable[Any], options: Mapping[str, Any]) -> list[list[_arrays.Raw]]:
    signature = Signature(_native.load(path, options, 1))
    # A loader may reuse its buffers.
    lent = ([_arrays.lent(x) for x in signature.arrays_in(batch)] for batch in batches)
    return [[(dtype, sizes, data.copy()) for dtype, sizes, data in call] for call in lent]


def verify(
    model: StrPath | Any,
    program: StrPath,
    inputs: StrPath | Iterable[Any] | None = None,
    *,
    min_snr: float | None = None,
    threads: int = 0,
    **options: Unpack[LoadOptions],
) -> Verification:
    """Runs a .pte, whoever wrote it, beside the .pt2 or ExportedProgram that it was made from.

    `inputs` has a batch for each call, in any form that `compile` calibrates on. Without it, the export's example is
    used, at several sizes if the model is dynamic. Float outputs must reach `min_snr` dB, whose default follows the
    program's precision. A wrong program raises nothing: the result is false.
    """
    given = load_options(options)
    with scratch_folder() as folder:
        found = resolve(model, folder / "model", options)
        inputs = listed_if_paths(inputs)
        if has_text(inputs):
            inputs = sample_paths(inputs, found, given | {"on": "ptec"}, folder / "texts", None)
        files = paths_in(inputs)
        calls = [] if inputs is None or files else _calls(found.path, batches_of(inputs), given | {"on": "ptec"})
        if inputs is not None and not calls and not files:
            raise Error("there are no inputs to verify on", remedy="give some; an iterator that has been used is empty")
        return Verification(*_native.verify(found.path, os.fspath(program), calls, files, given, min_snr, threads))


def inspect(model: StrPath | Any, *, graph: bool = False, **options: Unpack[LoadOptions]) -> Description:
    """The inputs, outputs, state and ops of a .pt2, a .pte or an ExportedProgram."""
    with scratch_folder() as folder:
        return Description(
            *_native.inspect(resolve(model, folder / "model", options).path, graph, load_options(options))
        )


def bench(
    model: StrPath | Any,
    inputs: Any = None,
    *,
    threads: int = 0,
    seconds: float = 1,
    profile: bool = False,
    prompt: int | None = None,
    generate: int | None = None,
    depth: int = 0,
    **options: Unpack[EngineOptions],
) -> Benchmark:
    """Times a .pt2, a .pte or an ExportedProgram on one batch or file of `inputs`, or on the export's example.

    A language model with no `inputs` is timed on a prompt of `prompt` tokens, and on `generate` single ones, each after
    `depth` others. The first two default to 128 and 64, and 0 leaves a phase out.
    """
    sample = os.fspath(inputs) if is_path(inputs) else None
    timing = {"threads": threads, "seconds": seconds, "profile": bool(profile), "sample": sample}
    with scratch_folder() as folder:
        found = resolve(model, folder / "model", options)
        given = engine_options(options, found, None, folder)
        arrays = [] if inputs is None or sample else _calls(found.path, [inputs], given)[0]
        return Benchmark(
            *_native.bench(found.path, arrays, given, timing | {"prompt": prompt, "generate": generate, "depth": depth})
        )
