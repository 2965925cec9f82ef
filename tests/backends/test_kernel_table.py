"""The table that the verifier checks calls against must agree with PyTorch's schemas and the runtime's registry."""

import re

import executorch.exir.passes.dim_order_ops_registry
import executorch.kernels.quantized  # noqa: F401
import torch
from executorch.runtime import Runtime

from harness import ROOT

LETTERS = {"Tensor": "T", "int": "I", "float": "F", "bool": "B", "number": "S", "str": "Z", "List[int]": "L"}
LETTERS |= {"List[float]": "D", "List[Tensor]": "A", "List[Optional[Tensor]]": "Q"}


def table():
    text = (ROOT / "src/backends/kernel.cpp").read_text()
    for signature, names in re.findall(r'\{"(\w+)",((?:\s*"[^"]+")+)\}', text):
        for name in names.replace('"', " ").split():
            yield (name if "::" in name else f"aten::{name}"), signature


def letter(argument):
    if argument.alias_info and argument.alias_info.is_write:
        return "O" if argument.is_out else "M"
    kind = str(argument.type)
    return LETTERS[kind[9:-1]].lower() if kind.startswith("Optional") else LETTERS[kind]


def test_every_kernel_exists_with_that_signature():
    rows = dict(table())
    assert len(rows) > 80
    assert set(rows) <= Runtime.get().operator_registry.operator_names
    for name, signature in rows.items():
        if signature.endswith("R"):  # The others are prim ops, which have no schema.
            namespace, op, overload = re.fullmatch(r"(\w+)::(\w+)\.?(\w*)", name).groups()
            schema = getattr(getattr(getattr(torch.ops, namespace), op), overload or "default")._schema
            assert "".join(map(letter, schema.arguments)) + "R" == signature, name
