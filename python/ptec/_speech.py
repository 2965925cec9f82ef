"""Speech as text, by Whisper. It needs the `llm` extra."""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

import numpy as np

from . import _arrays, _native
from ._errors import Error
from ._options import EngineOptions, StrPath
from ._resolve import Resolved, fetch, is_path, scratch_folder
from ._results import Transcript
from ._samples import engine_options
from ._text import Tokenizer

if TYPE_CHECKING:
    from typing_extensions import Unpack


def samples_of(sound: Any) -> bytes:
    wave = _arrays.to_numpy(sound) if _arrays.is_array(sound) else np.asarray(sound)
    if wave.ndim != 1 or wave.dtype.kind != "f":
        remedy = "give one channel of floats from -1 to 1 at 16 kHz, or a file's path"
        raise Error(f"the sound is {wave.dtype}{list(wave.shape)}", remedy=remedy)
    return wave.astype(np.float32).tobytes()


class SpeechModel:
    """A Whisper checkpoint's folder or hub name, or the .pte that was compiled from one, on ptec's engine.

    It takes `compile`'s options for reading and quantizing. `tokenizer` is a folder or hub name, which a .pte needs.
    Calls from several threads take turns.
    """

    def __init__(
        self, model: StrPath, *, tokenizer: StrPath | None = None, threads: int = 0, **options: Unpack[EngineOptions]
    ) -> None:
        path = fetch(model, options)
        self.tokenizer = Tokenizer(tokenizer or path)
        with scratch_folder() as folder:
            given = engine_options(options, Resolved(path, path), None, folder)
            self._native = _native.transcriber(path, self.tokenizer.spell, given, threads)
        self._lock = threading.Lock()

    def transcribe(
        self, sound: StrPath | Any, *, language: str | None = None, translate: bool = False, timestamps: bool = False
    ) -> Transcript:
        """`sound` is a WAV or FLAC file of any length, or an array: one channel of floats from -1 to 1, at 16 kHz.

        `language` is a code such as "en", and by default is detected. `translate` writes it in English. Without
        `timestamps`, sound of up to 30 s is one segment.
        """
        given = os.fspath(sound) if is_path(sound) else samples_of(sound)
        with self._lock:
            return Transcript(*self._native.transcribe(given, language or "", translate, timestamps))

    def __repr__(self) -> str:
        return "<ptec.SpeechModel>"


def transcribe(
    model: StrPath,
    sound: StrPath | Any,
    *,
    language: str | None = None,
    translate: bool = False,
    timestamps: bool = False,
    tokenizer: StrPath | None = None,
    threads: int = 0,
    **options: Unpack[EngineOptions],
) -> Transcript:
    """Loads a `SpeechModel`, and has it transcribe one recording."""
    loaded = SpeechModel(model, tokenizer=tokenizer, threads=threads, **options)
    return loaded.transcribe(sound, language=language, translate=translate, timestamps=timestamps)
