import json

import torch

from harness import ROOT, ptec

# Import reads these from the sizes that the export recorded.
SIZE_QUERIES = {"sym_size", "sym_numel", "sym_stride", "sym_storage_offset", "sym_is_contiguous"}


def core_ops():
    for name in sorted({schema.name for schema in torch._C._jit_get_all_schemas() if schema.name.startswith("aten::")}):
        packet = getattr(torch.ops.aten, name.removeprefix("aten::"), None)
        for overload in packet.overloads() if hasattr(packet, "overloads") else []:
            if torch.Tag.core in getattr(packet, overload).tags:
                yield packet.__name__, overload


def test_every_core_aten_op_for_inference_imports():
    known = set(json.loads(ptec("ops", "--json").stdout)["imported"])
    core = [(name, overload) for name, overload in core_ops() if "backward" not in name and name not in SIZE_QUERIES]
    assert len(core) > 150

    def imports(name, overload):
        return any({base, f"{base}.{overload}"} & known for base in (name, name.removesuffix("_")))

    assert [f"{name}.{overload}" for name, overload in core if not imports(name, overload)] == []


def test_ops_that_are_always_refused_are_not_listed():
    known = set(json.loads(ptec("ops", "--json").stdout)["imported"])
    assert "linalg_matrix_power" in known
    assert not known & {"inverse", "linalg_svd", "linalg_solve"}


def test_the_docs_hold_the_current_table():
    assert (ROOT / "docs/ops.md").read_text().endswith(ptec("ops").stdout), "run `make docs`"
