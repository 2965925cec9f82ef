"""Language models. Text needs the `llm` extra; tokens need nothing."""

from __future__ import annotations

import json
import operator
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

from . import _native
from ._errors import Error
from ._options import EngineOptions, StrPath, check_names
from ._resolve import resolve, scratch_folder
from ._results import Generation, Quality
from ._samples import engine_options, token_file
from ._text import Messages, TextStream, Tokenizer, local, parts_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

Prompt = str | Iterable[int] | Messages


class GenerateOptions(TypedDict, total=False):
    max_tokens: int | None  # Without it, only a stop token or the context ends the text.
    temperature: float  # The default, 0, always takes the likeliest token.
    top_k: int
    top_p: float
    seed: int | None  # The default is a new one each time.
    stop_tokens: Sequence[int]  # In place of the model's own.
    variables: Mapping[str, Any]  # For the chat template, such as tools or enable_thinking.


class LanguageModel:
    """A checkpoint's folder or hub name, a decoder's export or a .pte, on ptec's engine.

    It takes `compile`'s options for reading and quantizing. `tokenizer` is a folder or hub name, which an export or a
    .pte needs for text. The cache is kept for whatever a prompt has in common with the last text. Calls from several
    threads take turns.
    """

    def __init__(
        self,
        model: StrPath | Any,
        *,
        tokenizer: StrPath | None = None,
        threads: int = 0,
        **options: Unpack[EngineOptions],
    ) -> None:
        with scratch_folder() as folder:
            found = resolve(model, folder / "model", options, as_decoder=True)
            self._native = _native.generator(found.path, engine_options(options, found, tokenizer, folder), threads)
            self._exported_tokenizer = None if tokenizer else found.exported_tokenizer()
        self._tokenizer_name = tokenizer or os.path.abspath(found.exported_from or found.tokenizer)
        self._lock, self._turn = threading.RLock(), object()
        self.context, self.vocabulary, self.stop_tokens = self._native.limits()
        self.last: Generation | None = None  # Of the last call or stream to end.
        if tokenizer is not None:
            self.stop_tokens = self.stop_tokens or self.tokenizer.stop_tokens()

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return self._exported_tokenizer or Tokenizer(self._tokenizer_name)

    def generate(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Generation:
        """Continues a text or tokens, or answers a list of messages. Tokens give no text, only tokens."""
        with self._lock:
            tokens, text = self._prepare(prompt, options)
            for _ in self._run(tokens, text, options):
                pass
            assert self.last
            return self.last

    def chat(self, messages: str | Messages, *, image: Any = None, **options: Unpack[GenerateOptions]) -> Generation:
        """Answers one message, or the last of a list such as [{"role": "user", "content": "Hello"}].

        `image` goes with that message. It is a JPEG or PNG file, or an image of Pillow's. A message's content may also
        be a list of parts, such as {"type": "image", "path": "cat.jpg"} and {"type": "text", "text": "What is it?"}.
        """
        messages = [{"role": "user", "content": messages}] if isinstance(messages, str) else list(messages)
        if image is not None:
            messages[-1] = {**messages[-1], "content": [{"type": "image", "image": image}, *parts_of(messages[-1])]}
        return self.generate(messages, **options)

    def stream(self, prompt: Prompt, **options: Unpack[GenerateOptions]) -> Iterator[str]:
        """As `generate`, in pieces of whole characters. To stop it, leave the loop. `last` then says how it ended."""
        tokens, text = self._prepare(prompt, options)
        return self._run(tokens, text or TextStream(self.tokenizer, tokens), options)

    def _prepare(self, prompt: Prompt, options: GenerateOptions) -> tuple[list[int], TextStream | None]:
        check_names(options, GenerateOptions.__annotations__)
        items: list[Any] = [] if isinstance(prompt, str) else list(prompt)
        if items and isinstance(items[0], Mapping):
            ends = [token for token in self.tokenizer.end_of_turn() if token < self.vocabulary]
            options.setdefault("stop_tokens", [*(self.stop_tokens or self.tokenizer.stop_tokens()), *ends])
            messages = [self._with_picture_tokens(message) for message in items]
            return self.tokenizer.chat_tokens(messages, **options.get("variables", {})), TextStream(self.tokenizer)
        if "variables" in options:
            raise TypeError("variables needs a list of messages")
        if not isinstance(prompt, str):
            return [operator.index(token) for token in items], None
        tokens = self.tokenizer.encode(prompt)
        return tokens, TextStream(self.tokenizer, tokens)

    def _with_picture_tokens(self, message: Mapping[str, Any]) -> Mapping[str, Any]:
        if not isinstance(message.get("content"), list | tuple):
            return message
        parts = [
            {"type": "image", "tokens": self._picture_tokens(part)} if part.get("type") == "image" else part
            for part in message["content"]
        ]
        return {**message, "content": parts}

    def _picture_tokens(self, part: Mapping[str, Any]) -> list[int]:
        picture: Any = part.get("path", part.get("image"))
        with scratch_folder() as folder, self._lock:
            if hasattr(picture, "save"):
                picture.convert("RGB").save(folder / "picture.png", compress_level=0)
                picture = folder / "picture.png"
            if not isinstance(picture, str | os.PathLike):
                raise TypeError("a picture needs a path, or an image of Pillow's; ptec fetches no URL")
            return self._native.add_picture(os.fspath(picture), str(self.tokenizer.folder))

    @contextmanager
    def _own(self, turn: object) -> Iterator[None]:
        with self._lock:
            if self._turn is not turn:
                remedy = "read each stream to its end first, or load the model twice"
                raise Error("another text was started on this model", remedy=remedy)
            yield

    def _run(self, prompt: list[int], text: TextStream | None, options: GenerateOptions) -> Iterator[str]:
        settings: dict[str, Any] = {name: value for name, value in options.items() if name != "variables"}
        if not self._native.limits()[2] and (text or self.stop_tokens):
            settings.setdefault("stop_tokens", self.stop_tokens or self.tokenizer.stop_tokens())
        if settings.get("seed") is None:
            settings["seed"] = secrets.randbits(64)
        with self._lock:
            self._native.start(prompt, settings)
            turn = self._turn = object()
            self.last = None

        def pieces() -> Iterator[str]:
            try:
                while True:
                    with self._own(turn):
                        token = self._native.next()
                    if text and (piece := text.finish() if token is None else text.add(token)):
                        yield piece
                    if token is None:
                        return
            finally:
                with self._lock:
                    if self._turn is turn:
                        result = json.loads(self._native.so_far()) | {"text": text.text if text else None}
                        self.last = Generation(json.dumps(result), repr(text.text if text else result["tokens"]))

        return pieces()

    def __repr__(self) -> str:
        return f"<ptec.LanguageModel with a context of {self.context} and a vocabulary of {self.vocabulary}>"


def perplexity(
    model: StrPath | Any,
    text: StrPath | Iterable[int],
    *,
    window: int = 0,
    tokenizer: StrPath | None = None,
    threads: int = 0,
    **options: Unpack[EngineOptions],
) -> Quality:
    """How well a language model predicts a text, and with `quantize`, what the scheme costs it.

    `text` is the text itself, a file of text or of tokens, or tokens. It is read `window` tokens at a time, each time
    with an empty cache and the tokens that start a text; 0 is 512, or the model's context if that is less.
    """
    with scratch_folder() as folder:
        found = resolve(model, folder / "model", options, as_decoder=True)
        tokens = token_file(text, lambda: Tokenizer(tokenizer or found.tokenizer), folder / "text.npy")
        given = engine_options(options, found, tokenizer, folder)
        words = local(tokenizer or found.tokenizer)
        return Quality(*_native.perplexity(found.path, tokens, given, threads, window, words))
