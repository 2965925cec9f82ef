"""Our FlatBuffers schemas describe the same bytes as those in ExecuTorch's wheel.

Both are walked from the root by field id and union number, so the names of types may differ, and ours may leave out
what ptec does not use.
"""

import re
from pathlib import Path

import executorch
import pytest

OURS = Path(__file__).parents[2] / "src/formats/pte/schemas"
WHEEL = Path(next(iter(executorch.__path__)))
PAIRS = [
    ("program.fbs", "schema/program.fbs"),
    ("flat_tensor.fbs", "extension/flat_tensor/serialize/flat_tensor.fbs"),
    ("xnn_graph.fbs", "backends/xnnpack/serialization/schema.fbs"),
    ("qnn_options.fbs", "backends/qualcomm/serialization/qc_compiler_spec.fbs"),
]
SYNONYMS = {"uint8": "ubyte", "int32": "int", "uint32": "uint", "int64": "long", "uint64": "ulong"}
DECLARATION = re.compile(r"\b(table|enum|union)\s+(\w+)\s*(?::\s*(\w+))?\s*\{(.*?)\}", re.S)
FIELD = re.compile(r"(\w+)\s*:\s*(\[?)([\w.]+)\]?\s*(?:=\s*([\w.-]+))?\s*(?:\((.*)\))?")
MEMBER = re.compile(r"(\w+)\s*(?::\s*(\w+))?\s*(?:=\s*(\d+))?")


def source(path):
    text = re.sub(r"//.*", "", path.read_text())
    return re.sub(r'include "(.*)";', lambda match: source(path.parent / match[1]), text)


def items(body, separator, pattern):
    return [pattern.fullmatch(item.strip()).groups() for item in body.split(separator) if item.strip()]


class Schema:
    def __init__(self, text):
        assert not re.search(r"\bid\s*:\s*\d|\bstruct\b", text), "this parser takes a field's position for its id"
        self.root = re.search(r"root_type (\w+)", text)[1]
        self.identifier = re.findall(r'file_identifier "(\w+)"', text)
        self.types = {}
        for kind, name, base, body in DECLARATION.findall(text):
            if kind == "table":
                self.types[name] = (kind, base, items(body, ";", FIELD))
                continue
            members, number = {}, 0 if kind == "union" else -1
            for member, table, explicit in items(body, ",", MEMBER):
                number = int(explicit) if explicit else number + 1
                members[number] = (re.sub("^(XNN|xnn_datatype_|k(?=[A-Z]))", "", member), table or member)
            self.types[name] = (kind, base, members)


def compare(ours, theirs):
    """Asserts that the schemas agree, and returns the names of our types that were reached."""
    seen = set()

    def visit(our_name, their_name):
        our_name, their_name = (SYNONYMS.get(name, name.split(".")[-1]) for name in (our_name, their_name))
        if our_name not in ours.types:
            assert our_name == their_name
            return
        if (our_name, their_name) in seen:
            return
        seen.add((our_name, their_name))
        assert ours.types[our_name][:2] == theirs.types[their_name][:2], our_name
        kind, _, our_parts = ours.types[our_name]
        their_parts = theirs.types[their_name][2]
        if kind != "table":
            for number, (member, table) in our_parts.items():
                assert member == their_parts[number][0], our_name
                if kind == "union":
                    visit(table, their_parts[number][1])
            return
        assert len(our_parts) <= len(their_parts), our_name
        for (name, vector, type_name, default, attributes), their in zip(our_parts, their_parts, strict=False):
            assert (name, vector) == their[:2], our_name
            if attributes == "deprecated":
                # It only holds a slot, but a union would take two.
                assert theirs.types.get(their[2], ["scalar"])[0] != "union", name
                continue
            assert (default, attributes) == their[3:], name
            visit(type_name, their[2])

    assert ours.identifier == theirs.identifier
    visit(ours.root, theirs.root)
    return {name for name, _ in seen}


@pytest.mark.parametrize(("our_file", "their_file"), PAIRS)
def test_every_type_agrees_with_the_wheel(our_file, their_file):
    ours = Schema(source(OURS / our_file))
    assert compare(ours, Schema(source(WHEEL / their_file))) == set(ours.types)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("inputs: [int]; outputs: [int];", "outputs: [int]; inputs: [int];"),
        ("int_val: long", "int_val: int"),
        ("op_index: int", "op_index: int = 1"),
        ("BOOL = 11", "BOOL = 12"),
        ("Null, Int, Bool", "Null, Bool, Int"),
        ("layout: byte (deprecated);", ""),
        ("ET12", "ET13"),
    ],
)
def test_a_difference_is_noticed(before, after):
    changed = Schema(source(OURS / "program.fbs").replace(before, after))
    with pytest.raises(AssertionError):
        compare(changed, Schema(source(WHEEL / "schema/program.fbs")))
