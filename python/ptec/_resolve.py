"""From a model in any form to what the library can read. src/cli/resolver.cpp does the same for the command."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from . import _arrays, _native
from ._errors import Error
from ._hub import download_for_export, exportable
from ._options import StrPath, say
from ._text import (
    ADAPTER_CONFIG,
    PROCESSOR_FILES,
    Tokenizer,
    base_folder,
    download_weights,
    has_any,
    is_hub_name,
    local,
)

DECODER_OPTIONS = ("context", "chunk", "all_logits")
# Those that decide the sizes at which a checkpoint is exported, besides `shapes`.
SIZING_OPTIONS = ("bounds", "backend", "quantize", *DECODER_OPTIONS)


@dataclass(frozen=True)
class Resolved:
    path: str
    tokenizer: str  # Where the model's own is, if it has one.
    exported_from: Path | None = None  # A checkpoint's folder. The other two are then in the scratch folder.

    @property
    def is_checkpoint(self) -> bool:
        """Whether the library builds it, from its folder."""
        return os.path.isdir(self.path)

    def exported_tokenizer(self) -> Tokenizer | None:
        """The one that came with an export. It stays of use when the scratch folder has gone."""
        if not self.exported_from or not has_any(Path(self.tokenizer), ["tokenizer.json"]):
            return None
        tokenizer = Tokenizer(self.tokenizer)
        tokenizer._leave_folder(self.exported_from)
        return tokenizer

    def exported_preprocessor(self) -> str | None:
        """The folder that it was exported from, if that says how to prepare pictures or sound."""
        folder = self.exported_from
        return str(folder) if folder and (has_any(folder, PROCESSOR_FILES) or exportable(folder).is_timm) else None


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


@contextmanager
def within(name: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise Error(f"{name}: {error.message}", error.notes, error.remedy) from None


def fetch(model: StrPath, options: Mapping[str, Any], *, as_decoder: bool = False) -> str:
    """The model's own path or a hub name's folder. Weights are downloaded only once the settings have passed."""
    name, folder = os.fspath(model), Path(path := local(model))
    ignores_keys = bool(options.get("ignore_unknown_keys"))
    if is_hub_name(model):
        if not _native.is_other_model(path, as_decoder):
            if not (folder / ADAPTER_CONFIG).exists():
                with within(name):
                    _native.check_config(path, ignores_keys)
            download_weights(name, folder)
        if _native.needs_export(path, as_decoder, ignores_keys):
            with within(name):
                download_for_export(name, folder)
    if (base := base_folder(folder, weights=False)) != folder:
        with within(f"{name}: its base"):
            _native.check_config(str(base), ignores_keys)
        # The library looks for it in the hub's cache.
        base_folder(folder, weights=True)
    return path


def resolve(
    model: Any,
    scratch: Path,
    options: Mapping[str, Any],
    *,
    as_decoder: bool = False,
    shapes: Sequence[Any] = (),
    among_several: bool = False,
    outputs: Sequence[str] = (),
) -> Resolved:
    """Whatever has to be written is at `scratch`: a folder, or a file with .pt2 added.

    With `as_decoder`, a checkpoint that is both a decoder and an embedder is the former. The keywords after that are
    the library's ExportPurpose.
    """
    if not is_path(model):
        torch = _arrays.loaded_torch()
        if torch is None or not isinstance(model, torch.export.ExportedProgram):
            raise TypeError(f"the model must be a path or an ExportedProgram, not {type(model).__name__}")
        torch.export.save(model, path := f"{scratch}.pt2")
        return Resolved(path, path)
    sizing = {key: options[key] for key in SIZING_OPTIONS if options.get(key) is not None}
    each_size = [{"shapes": each} for each in shapes or [options.get("shapes")]]
    as_decoder |= _native.asks_for_decoder(
        {key: sizing[key] for key in DECODER_OPTIONS if key in sizing} | each_size[0]
    )
    path = fetch(model, options, as_decoder=as_decoder)
    if not _native.needs_export(path, as_decoder, bool(options.get("ignore_unknown_keys"))):
        return Resolved(path, path)
    scratch.mkdir()
    say(f"exporting {os.fspath(model)} with PyTorch", is_warning=False)
    with within(os.fspath(model)):
        made = _native.export_checkpoint(path, str(scratch), sizing, each_size, among_several, outputs, sys.executable)
    return Resolved(made, str(scratch), Path(path).absolute())
