"""Texts as samples for a model that takes one whole text in a call, such as an embedder. The command runs this too."""

import json
import re
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ._errors import Error
from ._text import Tokenizer, read_text

MOST_TEXTS = 10_000
# The field of a tokenizer's encoding that each input gets.
FIELDS = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}


@dataclass
class TextInputs:
    fields: dict[str, str]  # By input.
    batch: int
    length: int
    is_fixed: bool


def text_inputs(description: str) -> TextInputs | None:
    """From `inspect`'s JSON. None for any other model, such as a decoder, which takes positions too."""
    ports = [port for port in json.loads(description)["ports"] if port["input"]]
    fields = {port["name"]: FIELDS.get(port["name"], "ids") for port in ports}
    are_tokens = all(port["dtype"] in ("i64", "i32", "bool") and len(port["sizes"]) == 2 for port in ports)
    if not are_tokens or list(fields.values()).count("ids") != 1:
        return None
    (batch, length), varies = ports[0]["sizes"], ports[0]["dynamic"]
    return TextInputs(fields, 1 if varies else batch, length or 512, not varies)


def texts_in(path: str) -> dict[str, str]:
    """By name. A text is a line, or a paragraph if blank lines divide the file into three or more."""
    content = re.sub(r"\r\n?", "\n", read_text(path))
    paragraphs = [block.replace("\n", " ") for block in re.split(r"\n\s*\n", content.strip())]
    unit, texts = ("paragraph", paragraphs) if len(paragraphs) >= 3 else ("line", content.split("\n"))
    named = {f"{unit} {k}": text.strip() for k, text in enumerate(texts, 1) if text.strip()}
    if not named:
        raise Error(f"{path} has no text", remedy="give it a sample on each line")
    if len(named) > MOST_TEXTS:
        raise Error(f"{path} has {len(named)} {unit}s, and ptec takes {MOST_TEXTS}", remedy="a few hundred are enough")
    return named


def save_call(path: Path, arrays: Mapping[str, Sequence[Sequence[int]]]) -> None:
    """As safetensors, without NumPy."""
    header, data = {}, b""
    for name, rows in arrays.items():
        packed = b"".join(struct.pack(f"<{len(row)}q", *row) for row in rows)
        offsets = [len(data), len(data) + len(packed)]
        header[name] = {"dtype": "I64", "shape": [len(rows), len(rows[0])], "data_offsets": offsets}
        data += packed
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def save_texts(texts: Mapping[str, str], tokenizer: Tokenizer, models: Sequence[TextInputs], folder: Path) -> str:
    """Fills `folder` with a file for each call, at each of the sizes. Returns a line that says what was done."""
    cut = 0
    for inputs in models:
        # A tab parts the two texts of a pair, such as a question and a passage.
        items: list[Any] = [tuple(text.split("\t", 1)) if "\t" in text else text for text in texts.values()]
        encodings = tokenizer.encode_each(items, inputs.length, padded=inputs.is_fixed)
        cut = max(cut, sum(bool(encoding.overflowing) for encoding in encodings))
        size = f" at {inputs.batch}x{inputs.length}" if len(models) > 1 else ""
        for k, name in list(enumerate(texts))[:: inputs.batch]:
            rows = [encodings[min(row, len(texts) - 1)] for row in range(k, k + inputs.batch)]
            arrays = {port: [getattr(row, field) for row in rows] for port, field in inputs.fields.items()}
            save_call(folder / f"{name}{size}.safetensors", arrays)
    unit = next(iter(texts)).split()[0] + "s" * (len(texts) > 1)
    return f"texts: {len(texts)} {unit}" + (f", {cut} of them cut to the model's length" if cut else "")
