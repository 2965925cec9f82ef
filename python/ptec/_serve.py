"""What the command asks of Python. It holds this file, with those that it imports, for src/cli/python_helper.cpp.

A request is a method's name, a zero byte and one argument. A reply is "ok" and the result, "error" and its message,
remedy and notes, or "bug" and its message, with zero bytes between.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ._channel import Channel
from ._errors import Error
from ._hub import download_for_export, preprocessor_folder
from ._sentences import save_texts, text_inputs, texts_in
from ._text import TextStream, Tokenizer, base_folder, download_weights, local, read_text, save_tokens


def listing(tokens: Sequence[int]) -> str:
    return ",".join(map(str, tokens))


class Server:
    def __init__(self) -> None:
        self.messages: list[dict[str, Any]] = []
        self.pictures: list[dict[str, Any]] = []  # For the next message.
        self.scratch: list[str] = []

    def settings(self, name: str) -> str:
        return local(name)

    def weights(self, argument: str) -> str:
        name, folder = argument.split("\0")
        return str(download_weights(name, Path(folder)))

    def base_settings(self, adapter: str) -> str:
        return str(base_folder(Path(adapter), weights=False))

    def base_weights(self, adapter: str) -> str:
        return str(base_folder(Path(adapter), weights=True))

    def files_to_export(self, argument: str) -> str:
        name, folder = argument.split("\0")
        download_for_export(name, Path(folder))
        return ""

    def preprocessor(self, name: str) -> str:
        return preprocessor_folder(name)

    def scratch_folder(self, like: str) -> str:
        self.scratch.append(tempfile.mkdtemp(prefix="ptec-"))
        folder = Path(self.scratch[-1], os.path.basename(os.path.abspath(like)))
        folder.mkdir()
        return str(folder)

    def find_text_inputs(self, descriptions: str) -> str:
        self.text_inputs = [found for each in descriptions.split("\0") if (found := text_inputs(each))]
        return "found" if self.text_inputs else ""

    def save_texts(self, argument: str) -> str:
        path, folder = argument.split("\0")
        return save_texts(texts_in(path), self.tokenizer, self.text_inputs, Path(folder))

    def open(self, name: str) -> str:
        self.tokenizer = Tokenizer(name)
        return listing(self.tokenizer.stop_tokens())

    def encode(self, text: str) -> str:
        tokens = self.tokenizer.encode(text)
        self.stream = TextStream(self.tokenizer, tokens)
        return listing(tokens)

    def encode_file(self, path: str) -> str:
        tokens = self.tokenizer.encode(read_text(path))
        self.scratch.append(tempfile.mkdtemp(prefix="ptec-"))
        return save_tokens(Path(self.scratch[-1], Path(path).name + ".npy"), tokens)

    def chat_openings(self, _: str) -> str:
        return ";".join(map(listing, self.tokenizer.chat_openings()))

    def follow(self, tokens: str) -> str:
        self.stream = TextStream(self.tokenizer, [int(token) for token in tokens.split(",")])
        return ""

    def spell(self, tokens: str) -> str:
        return self.tokenizer.spell([int(token) for token in tokens.split(",")])

    def add_message(self, argument: str) -> str:
        role, _, content = argument.partition(":")
        pictures, self.pictures = self.pictures, []
        parts = [*pictures, {"type": "text", "text": content}]
        self.messages.append({"role": role, "content": parts if pictures else content})
        return ""

    def add_picture(self, tokens: str) -> str:
        self.pictures.append({"type": "image", "tokens": [int(token) for token in tokens.split(",")]})
        return ""

    def end_of_turn(self, _: str) -> str:
        return listing(self.tokenizer.end_of_turn())

    def tokenizer_folder(self, _: str) -> str:
        return str(self.tokenizer.folder)

    def drop_exchange(self, _: str) -> str:
        first = int(self.messages[0]["role"] == "system")
        if len(self.messages) - first < 3:
            return ""
        del self.messages[first : first + 2]
        return "dropped"

    def chat_prompt(self, _: str) -> str:
        self.stream = TextStream(self.tokenizer)
        return listing(self.tokenizer.chat_tokens(self.messages))

    def piece(self, token: str) -> str:
        return self.stream.add(int(token)) if token else self.stream.finish()

    def json_text(self, _: str) -> str:
        return json.dumps(self.stream.text)

    def quit(self, _: str) -> str:
        for folder in self.scratch:
            shutil.rmtree(folder, ignore_errors=True)
        os._exit(0)

    def reply(self, request: str) -> list[str]:
        name, _, argument = request.partition("\0")
        try:
            return ["ok", getattr(self, name)(argument)]
        except Error as error:
            return ["error", error.message, error.remedy, *error.notes]
        except OSError as error:
            return ["error", str(error), ""]
        except Exception as error:
            return ["bug", repr(error)]


def serve(channel: Channel) -> None:
    server = Server()
    try:
        channel.on_hangup(lambda: server.quit(""))
        while True:
            channel.send_fields(*server.reply(channel.receive().decode(errors="surrogateescape")))
    finally:
        server.quit("")
