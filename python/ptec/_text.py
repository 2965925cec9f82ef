"""A language model's files and text. The command runs this too, so it may import nothing of ours but `Error`."""

import json
import os
import re
import struct
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

from ._errors import Error

Messages = Sequence[Mapping[str, Any]]
ARRAY_SUFFIXES = (".npy", ".npz", ".safetensors", ".pt", ".pth")
# Of the kinds that people put to a small model.
REQUESTS = [
    "Why is the sea salty?",
    "Write a short story about a lighthouse.",
    "Write a function that merges two sorted lists.",
    "A train covers 210 km in 3 hours. How long does it take for 350 km?",
    "Draft an email that asks to move a meeting.",
    "Plan three days in Lisbon for me.",
    "Translate into French and German: the shop opens at nine.",
    "What were the causes of the French Revolution?",
    "How do I find large files from the shell?",
    "Give me a recipe for lentil soup.",
    "I can't sleep lately. Any advice?",
    "Describe a bicycle for sale, as JSON.",
    "Compare renting and buying a home.",
    "Explain how vaccines work, simply.",
    "¿Qué es la inflación?",
    "Write a poem about autumn.",
]
WEIGHTS_INDEX = "model.safetensors.index.json"
WEIGHTS_FILES = ["model.safetensors", WEIGHTS_INDEX, "pytorch_model.bin", "pytorch_model.bin.index.json"]
ADAPTER_CONFIG = "adapter_config.json"
ADAPTER_FILES = ["adapter_model.safetensors", "adapter_model.bin"]
SETTINGS_FILES = ["config.json", "generation_config.json"]
PROCESSOR_FILES = ["preprocessor_config.json", "processor_config.json"]
TOKENIZER_FILES = ["tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "chat_template.*"]
# As SmolVLM's processor writes a picture that it has not cut into tiles.
PICTURE, PICTURE_EDGE = "<image>", "<fake_token_around_image>"
UNFINISHED = "\N{REPLACEMENT CHARACTER}"


def extra(module: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        message = f"{purpose} needs the Python package {module.partition('.')[0]}"
        raise Error(message, [str(error)], "install it with: pip install 'ptec[llm]'") from None


def is_hub_name(name: object) -> bool:
    """It is OWNER/NAME, where there is no such owner's folder, and is not named as our files are."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", name, re.ASCII):
        return False
    return not name.endswith((".pt2", ".pte", *ARRAY_SUFFIXES)) and not os.path.exists(name.partition("/")[0])


def download(name: str, files: list[str], revision: str | None = None) -> Path:
    hub = extra("huggingface_hub", f"{name} is no folder, and downloading it")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=files, revision=revision))
    except Exception as error:  # Its own, the network's and the disk's have no base in common.
        notes = str(error).strip().splitlines()[:3]
        remedy = "check the name; a gated model needs hf auth login"
        raise Error(f"{name} is no folder, and cannot be had from the Hugging Face hub", notes, remedy) from None


def download_model(name: str, weights: bool, revision: str | None = None) -> Path:
    files = [*SETTINGS_FILES, *PROCESSOR_FILES, *TOKENIZER_FILES, ADAPTER_CONFIG, "modules.json"]
    folder = download(name, files, revision)
    return download_weights(name, folder) if weights else folder


def download_into(name: str, folder: Path, inside: Path, files: Sequence[str]) -> None:
    """Adds to the hub's snapshot in `folder`. The files are those of `inside`, which is that or a folder in it."""
    paths = [(inside / file).relative_to(folder).as_posix() for file in files]
    # The hub's library warns if no file matches, and one of these two does.
    download(name, [*paths, "config.json", "modules.json"], revision=folder.name)


def download_tensors(name: str, folder: Path, inside: Path) -> None:
    """In one form only, as many a repository has its weights again in others."""
    for whole in ("model.safetensors", "pytorch_model.bin"):
        download_into(name, folder, inside, [whole, f"{whole}.index.json"])
        if (inside / whole).exists():
            return
        if isinstance(shards := read_json(inside / f"{whole}.index.json").get("weight_map"), dict):
            return download_into(name, folder, inside, sorted({Path(str(shard)).name for shard in shards.values()}))


def download_weights(name: str, folder: Path) -> Path:
    """Into the hub's snapshot in `folder`, which has the settings."""
    if (folder / ADAPTER_CONFIG).exists():
        # They may have the adapter merged in already, which is why transformers goes to the base that it names.
        if has_any(folder, WEIGHTS_FILES):
            remedy = "copy the adapter's files, or else the model's, to a folder of their own, and give that"
            raise Error(f"{name} has both an adapter and a whole model", [f"they are in {folder}"], remedy)
        for file in ADAPTER_FILES:
            if (download(name, [file], revision=folder.name) / file).exists():
                break
    elif (folder / "config.json").exists():
        download_tensors(name, folder, folder)
        # Whisper's compiler reads the vocabulary from either.
        if not (folder / "tokenizer.json").exists():
            download_into(name, folder, folder, ["vocab.json"])
    return folder


def has_any(folder: Path, patterns: Sequence[str]) -> bool:
    return any(any(folder.glob(pattern)) for pattern in patterns)


def base_folder(folder: Path, weights: bool) -> Path:
    """That of the model which the folder's adapter names, downloaded if need be. Otherwise the folder itself."""
    if not os.path.isfile(folder / ADAPTER_CONFIG) or has_any(folder, WEIGHTS_FILES):
        return folder
    settings = read_json(folder / ADAPTER_CONFIG)
    base = settings.get("base_model_name_or_path")
    if not isinstance(base, str):
        return folder
    if os.path.isdir(base):
        return Path(base)
    if not re.fullmatch(r"(\w[\w.-]*/)?\w[\w.-]*", base, re.ASCII):
        return folder
    try:
        return download_model(base, weights, settings.get("revision") or None)
    except Error as error:
        remedy = f"{error.remedy}; or set base_model_name_or_path in {ADAPTER_CONFIG} to the base's folder"
        raise Error(f"the base of the adapter {folder}: {error.message}", error.notes, remedy) from None


def local(name: str | os.PathLike[str]) -> str:
    """The path itself, or for a hub name, the folder in the hub's cache that has its settings and its tokenizer."""
    return str(download_model(name, weights=False)) if isinstance(name, str) and is_hub_name(name) else os.fspath(name)


def read_text(path: str | os.PathLike[str]) -> str:
    try:
        return Path(path).read_bytes().decode().removeprefix("\ufeff")
    except OSError as error:
        raise Error(f"cannot open {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise Error(f"{path} is not UTF-8 text, from byte {error.start}") from None


def json_source(path: Path) -> str:
    """Names what a download that went wrong leaves in place of JSON."""
    text = read_text(path)
    start = text[:4096].lstrip()
    if start.startswith("version https://git-lfs"):
        raise Error(f"{path} is a Git LFS pointer, not JSON", remedy="fetch the real file with `git lfs pull`")
    if start[:1] in ("", "<"):
        raise Error(f"{path} is {'a web page' if start else 'empty'}, not JSON", remedy="download it again")
    return text


def read_json(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    try:
        value = json.loads(json_source(path)) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not JSON: {error}") from None
    if not isinstance(value, dict):
        raise Error(f"{path} is not a JSON object")
    return value


def save_tokens(path: Path, tokens: Sequence[int]) -> str:
    """As a .npy, without NumPy."""
    header = f"{{'descr': '<i8', 'fortran_order': False, 'shape': ({len(tokens)},)}}".ljust(117) + "\n"
    path.write_bytes(b"\x93NUMPY\1\0" + struct.pack(f"<H118s{len(tokens)}q", 118, header.encode(), *tokens))
    return str(path)


def template_environment() -> Any:
    """With what transformers gives its templates. They come with the model, so they run in Jinja's sandbox."""
    sandbox, ext = extra("jinja2.sandbox", "a chat template"), extra("jinja2.ext", "a chat template")

    def body_of_tag(_: object, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(["name:endgeneration"], drop_needle=True)

    def refuse(message: str) -> None:
        raise Error(f"the chat template refuses these messages: {message}")

    # This tag marks the assistant's words, for training.
    generation = type("Generation", (ext.Extension,), {"tags": {"generation"}, "parse": body_of_tag})
    environment = sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[ext.loopcontrols, generation]
    )
    environment.filters["tojson"] = lambda value, **how: json.dumps(value, **{"ensure_ascii": False, **how})
    environment.globals.update(raise_exception=refuse, strftime_now=lambda form: datetime.now().strftime(form))
    return environment


class Tokenizer:
    """A checkpoint's tokenizer.json and chat template, from its folder or hub name.

    An adapter that has none of a tokenizer's files gets its base's.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        library = extra("tokenizers", "text")
        self.folder = Path(local(name))
        if not has_any(self.folder, TOKENIZER_FILES):
            self.folder = base_folder(self.folder, weights=False)
        if not (self.folder / "tokenizer.json").is_file():
            remedy = (
                "name a folder that has one, with --tokenizer or tokenizer=; transformers' save_pretrained writes it"
            )
            raise Error(f"{name} has no tokenizer.json", remedy=remedy)
        definition = json_source(self.folder / "tokenizer.json")
        try:
            self._tokenizer = library.Tokenizer.from_str(definition)
        except Exception as error:  # It raises nothing more exact.
            raise Error(f"cannot read {self.folder / 'tokenizer.json'}: {error}") from None
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._settings = read_json(self.folder / "tokenizer_config.json")
        named = {**read_json(self.folder / "special_tokens_map.json"), **self._settings}
        words = {key: value.get("content") if isinstance(value, dict) else value for key, value in named.items()}
        self._special = {key: word for key, word in words.items() if key.endswith("_token") and isinstance(word, str)}

    def encode(self, text: str, *, special: bool = True) -> list[int]:
        """With `special`, it has whatever the model expects around a text, such as a first token."""
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise Error(f"the text is not valid Unicode, at character {error.start}") from None
        return list(self._tokenizer.encode(text, add_special_tokens=special).ids)

    def encode_each(self, texts: Sequence[str | tuple[str, str]], length: int, *, padded: bool) -> list[Any]:
        """The encodings of texts or pairs, cut to `length` with their special tokens, and perhaps padded to it."""
        own = type(self._tokenizer).from_str(self._tokenizer.to_str())
        own.enable_truncation(length)
        if padded:
            padding = own.token_to_id(self._special.get("pad_token", "")) or 0
            own.enable_padding(direction=self._settings.get("padding_side", "right"), pad_id=padding, length=length)
        return [own.encode(*text) if isinstance(text, tuple) else own.encode(text) for text in texts]

    def decode(self, tokens: Sequence[int]) -> str:
        """Without special tokens."""
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def spell(self, tokens: Sequence[int]) -> str:
        """With special tokens."""
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=False))

    def stop_tokens(self) -> list[int]:
        """For a model that names none of its own."""
        for name in reversed(SETTINGS_FILES):
            named = read_json(self.folder / name).get("eos_token_id")
            if found := [each for each in (named if isinstance(named, list) else [named]) if isinstance(each, int)]:
                return found
        return self.end_of_turn()

    def end_of_turn(self) -> list[int]:
        """The tokenizer's own end token. It ends an answer, even where config.json names only the end of a text."""
        token = self._tokenizer.token_to_id(self._special.get("eos_token", ""))
        return [] if token is None else [token]

    def _leave_folder(self, original: Path) -> None:
        """For one that was converted from the checkpoint in `original`, into a folder that is about to go."""
        self._settings["chat_template"] = self._template_source()
        self.folder = original

    def _template_source(self) -> Any:
        if (file := self.folder / "chat_template.jinja").exists():
            return read_text(file)
        return (read_json(file.with_suffix(".json")) or self._settings).get("chat_template")

    @cached_property
    def _template(self) -> Any:
        source = self._template_source()
        if isinstance(source, list):
            source = {each["name"]: each["template"] for each in source}.get("default")
        if not source:
            remedy = "give it plain text to continue, or use the model's instruct version"
            raise Error(f"{self.folder} has no chat template", remedy=remedy)
        return template_environment().from_string(source)

    def chat_prompt(self, messages: Messages, **variables: Any) -> str:
        """The text up to where the assistant's next message starts. `variables` are the template's, such as tools."""
        given = {**self._special, "tools": None, "documents": None, "add_generation_prompt": True, **variables}
        try:
            return str(self._template.render(given, messages=messages))
        except Error:
            raise
        except Exception as error:  # A template is a program, and may fail in any way.
            raise Error(f"the chat template in {self.folder} failed: {error}") from None

    def chat_openings(self) -> list[list[int]]:
        """The tokens of a few requests, for a model to answer as it writes its calibration text."""
        if not self._template_source():
            return []
        # Some templates name the day, and a program should not depend on when it was compiled.
        today = datetime(2025, 1, 1).strftime
        return [self.chat_tokens([{"role": "user", "content": text}], strftime_now=today) for text in REQUESTS]

    def chat_tokens(self, messages: Messages, **variables: Any) -> list[int]:
        """A message's content may be a list of parts, in which a picture has the "tokens" that stand for it."""
        placeholder = self._tokenizer.token_to_id(PICTURE) if self._tokenizer.token_to_id(PICTURE_EDGE) else None
        if placeholder is None:
            if any(part.get("type") == "image" for message in messages for part in parts_of(message)):
                raise Error(f"the tokenizer in {self.folder} has no tokens for a picture", remedy="use the model's own")
            return self.encode(self.chat_prompt(messages, **variables), special=False)
        # Such a model's template reads only lists of parts.
        messages = [{**message, "content": parts_of(message)} for message in messages]
        pictures = [part["tokens"] for each in messages for part in each["content"] if part["type"] == "image"]
        framed = f"{PICTURE_EDGE}<global-img>{PICTURE}{PICTURE_EDGE}"
        tokens = self.encode(self.chat_prompt(messages, **variables).replace(PICTURE, framed), special=False)
        if tokens.count(placeholder) != len(pictures):
            message = f"the messages have {len(pictures)} pictures, and {tokens.count(placeholder)} places for one"
            raise Error(message, remedy=f"leave {PICTURE} out of their text")
        return [each for token in tokens for each in (pictures.pop(0) if token == placeholder else [token])]


def parts_of(message: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    content = message.get("content") or ""
    return [{"type": "text", "text": content}] if isinstance(content, str) else list(content)


class TextStream:
    """Turns tokens into text as they come. A character that takes several is held back until it is whole."""

    def __init__(self, tokenizer: Tokenizer, before: Sequence[int] = ()) -> None:
        self._decode, self.text = tokenizer.decode, ""
        # Some tokenizers drop the space that starts a text, so tokens are decoded after a few that went before.
        tails = (list(before[-count:]) for count in range(1, 9))
        self._shown = next((tail for tail in tails if (text := self._decode(tail)) and UNFINISHED not in text), [])
        self._waiting: list[int] = []

    def add(self, token: int) -> str:
        self._waiting.append(token)
        piece = self._peek()
        return self.finish() if piece and not piece.endswith(UNFINISHED) else ""

    def finish(self) -> str:
        """What was held back."""
        piece = self._peek()
        self._shown, self._waiting = self._waiting, []
        self.text += piece
        return piece

    def _peek(self) -> str:
        shown, both = self._decode(self._shown), self._decode(self._shown + self._waiting)
        return both[len(shown) :] if both.startswith(shown) else self._decode(self._waiting)
