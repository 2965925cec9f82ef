"""Seeds for each fuzz target, from the repository's fixtures and from the files that its tests hand to ptec."""

import hashlib
import io
import json
import os
import re
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = ["tests/import", "tests/passes", "tests/quant/test_quantizer.py", "tests/backends/test_xnnpack.py"]
SOURCES += ["tests/cli/test_files.py"]
LARGEST = 48 << 10
CALL_FORMS: set[str] = set()

# Stands in for ptec, and keeps each small file that is named on its command line or lies in a folder that is.
KEEPER = """#!/bin/sh
"{ptec}" "$@"; status=$?
for word; do
  case $word in /*) find "$word" -maxdepth 1 -type f -size -2000k -exec sh -c \\
    'for f; do cp "$f" "$0/$(cksum <"$f" | tr " " -).${{f##*.}}"; done' "{kept}" {{}} + 2>/dev/null;; esac
done
exit $status
"""


def keep_test_files(kept: Path, ptec: str) -> None:
    kept.mkdir(parents=True)
    keeper = kept.with_name("keeper")
    keeper.write_text(KEEPER.format(ptec=ptec, kept=kept))
    keeper.chmod(0o755)
    pytest = [sys.executable, "-m", "pytest", "--numprocesses=auto", *SOURCES]
    subprocess.run(pytest, cwd=ROOT, env=os.environ | {"PTEC": str(keeper)})


def without_checksums(archive: bytes) -> bytes:
    """As torch.save can write it, so that a change to an entry gets past the archive."""
    return re.sub(rb"(PK\x01\x02.{12}).{4}", lambda found: found[1] + bytes(4), archive, flags=re.DOTALL)


def without_traces(node: dict) -> dict:
    """Stack traces are most of a graph's JSON, and name this machine's folders."""
    if "stack_trace" in node:
        return {"stack_trace": 'File "a.py", line 1, in f', "nn_module_stack": "L__self__,,A;L__self__b,b,B"}
    return node


def tensors_in(part: object) -> list[dict]:
    """The tensor arguments among a node's inputs or outputs."""
    names = re.findall(r'{"name": "(\w+)"}', json.dumps(part))
    return [{"as_tensor": {"name": name}} for name in dict.fromkeys(names)]


def single_nodes(model: dict, seen: set[str]) -> Iterator[dict]:
    """A model for each new form of call. In so small a one, most mutations reach the importer, and quickly."""
    graph = model["graph_module"]["graph"]
    for node in graph["nodes"]:
        form = str([node["target"], [(each["name"], *each["arg"]) for each in node["inputs"]]])
        if form in seen or "as_graph" in form:
            continue
        seen.add(form)
        inputs, outputs = tensors_in(node["inputs"]), tensors_in(node["outputs"])
        names = {each["as_tensor"]["name"] for each in inputs + outputs}
        read = ("dtype", "sizes", "strides", "storage_offset", "layout")
        tensors = {
            name: {key: meta[key] for key in read} for name, meta in graph["tensor_values"].items() if name in names
        }
        call = {"target": node["target"], "inputs": node["inputs"], "outputs": node["outputs"], "metadata": {}}
        module = {
            "graph": graph | {"inputs": inputs, "outputs": outputs, "nodes": [call], "tensor_values": tensors},
            "signature": {
                "input_specs": [{"user_input": {"arg": each}} for each in inputs],
                "output_specs": [{"user_output": {"arg": each}} for each in outputs],
            },
            "module_call_graph": [],
        }
        yield {"graph_module": module} | {key: model[key] for key in ("range_constraints", "schema_version")}


def from_archive(data: bytes) -> Iterator[tuple[str, bytes]]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    for entry in archive.infolist():
        entry.CRC = None  # type: ignore[assignment]
        body = archive.read(entry)
        if entry.filename.endswith(".pkl"):
            yield "pickle", body
        elif entry.filename.endswith(".npy") and len(body) < 1024:
            yield "npz", body
        elif body.startswith(b"PK"):
            yield from from_archive(body)
        elif b'"graph_module"' in body[:100]:
            model = json.loads(body, object_hook=without_traces)
            for each in (*single_nodes(model, CALL_FORMS), model):
                if len(text := json.dumps(each, separators=(",", ":"))) < LARGEST // 4:
                    yield "export", text.encode()
            yield from (("sizes", text) for text in re.findall(rb'"expr_str": "(.*?)"', body))


def from_program(data: bytes) -> Iterator[tuple[str, bytes]]:
    yield "program", data
    for found in re.finditer(b"....XH00", data, re.DOTALL):
        _, _, offset, size = struct.unpack_from("<IIIQ", data, found.start() + 10)
        yield "payload", data[found.start() : found.start() + offset + size]
    # A payload for the engine does not give its size, and ends before the next one does.
    starts = [found.start() for found in re.finditer(b"....PTEG", data, re.DOTALL)]
    yield from (("partition", data[start:end]) for start, end in pairwise([*starts, len(data)]))


def from_file(path: Path, ptec: str) -> Iterator[tuple[str, bytes]]:
    data = path.read_bytes()
    if data[4:8] == b"ET12":
        yield from from_program(data)
    elif data[8:9] == b"{":
        # The header alone, cut down to the tensors that fit the target's own data.
        header = json.loads(data[8 : 8 + struct.unpack_from("<Q", data)[0]])
        for name, dtype in zip(header, ("F32", "I32"), strict=False):
            header = {name: {"dtype": dtype, "shape": [2, 4], "data_offsets": [0, 32]}, "__metadata__": {"a": "b"}}
            yield (
                "safetensors",
                json.dumps(header | {"b": {"dtype": "U8", "shape": [], "data_offsets": [32, 33]}}).encode(),
            )
        yield "safetensors", data
    elif b'"model_type"' in data or b'"peft_type"' in data:
        yield "config", data
    elif data.startswith(b"PK"):
        yield "npz" if path.suffix == ".npz" else "zip", without_checksums(data)
        yield from from_archive(data)
        if path.suffix == ".pt2":
            done = subprocess.run([ptec, "inspect", path, "--graph", "--json"], capture_output=True)
            yield "text", "\n".join(json.loads(done.stdout).get("graph", [])).encode()


def from_unit_tests() -> Iterator[tuple[str, bytes]]:
    for path in ROOT.glob("tests/**/*_test.cpp"):
        for text in re.findall(r'R"\((.*?)\)"', path.read_text(), re.DOTALL):
            if "graph(" in text:
                yield "text", text.encode()
        yield from (("sizes", text.encode()) for text in re.findall(r'"([^"\n]*\bs0\b[^"\n]*)"', path.read_text()))


def write_seeds(folder: Path, ptec: str) -> None:
    """Fills `folder`/corpus/TARGET."""
    if not (kept := folder / "kept").exists():
        keep_test_files(kept, ptec)
    seeds = list(from_unit_tests())
    for path in (*kept.iterdir(), *(ROOT / "tests/fixtures/readers").iterdir()):
        # Some tests hand ptec damaged files.
        with suppress(ValueError, KeyError, struct.error, zipfile.BadZipFile):
            seeds += from_file(path, ptec)
    for target, data in seeds:
        if 0 < len(data) <= LARGEST:
            (corpus := folder / "corpus" / target).mkdir(parents=True, exist_ok=True)
            (corpus / hashlib.sha1(data).hexdigest()).write_bytes(data)
