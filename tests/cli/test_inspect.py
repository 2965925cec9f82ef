"""What an app needs to know: the names and forms of inputs and outputs, and the size of the weights."""

import dataclasses
import json
from collections import namedtuple

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torch.export import Dim
from torch.utils import _pytree

from harness import ROOT, Fn, export_to, ptec

DIGITS = ROOT / "examples/digits"
Pair = namedtuple("Pair", "boxes scores")
_pytree._register_namedtuple(Pair, serialized_type_name="test_inspect.Pair")


@dataclasses.dataclass
class Result:
    loss: torch.Tensor | None
    logits: torch.Tensor
    hidden_states: tuple


torch.export.register_dataclass(Result, serialized_type_name="test_inspect.Result")


def as_json(*args):
    done = ptec(*args, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("body", "names"),
    [
        (lambda x: {"logits": x + 1, "pred_boxes": x}, ["logits", "pred_boxes"]),
        (lambda x: Result(None, x + 1, (x * 2, x * 3)), ["logits", "hidden_states.0", "hidden_states.1"]),
        (lambda x: {"best": Pair(x + 1, x + 2), 7: x * 2}, ["best.boxes", "best.scores", "7"]),
        (lambda x: (x.neg(), [{"masks": x + 1}]), ["neg", "masks"]),
        (lambda x: [{"boxes": x + 1}, {"boxes": x + 2}], ["0.boxes", "1.boxes"]),
        (lambda x: (y := x.neg(), y, {"neg_2": y, "neg": y}), ["neg", "neg_3", "neg_2", "neg_4"]),
        (lambda x: {"sum": x.add_(1) * 2, "count": 3}, ["inputs_0", "sum", "count"]),
    ],
)
def test_outputs_have_the_models_names(tmp_path, body, names):
    pt2, pte = export_to(tmp_path / "m.pt2", body, torch.randn(3)), tmp_path / "m.pte"
    for described in (as_json("compile", pt2)["methods"][0], as_json("inspect", pt2), as_json("inspect", pte)):
        assert [port["name"] for port in described["ports"] if not port["input"]] == names
    assert [output["name"] for output in as_json("verify", pt2, pte)["calls"][0]["outputs"]] == names


def test_a_name_stays_text(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", lambda x: {"a\x1bc\nb": x + 1}, torch.randn(3))
    assert ptec("compile", pt2).returncode == 0
    for model in (pt2, tmp_path / "m.pte"):
        text = ptec("inspect", model).stdout
        assert "a\\x1bc\\x0ab" in text and "\x1b" not in text


def test_the_table_has_every_input_and_output(tmp_path):
    picture = torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last)
    pt2 = export_to(
        tmp_path / "m.pt2",
        lambda x, times: {"y": x * times, "count": x.shape[0]},
        picture,
        3,
        dynamic_shapes=({0: Dim("batch", max=8)}, None),
    )
    reported = as_json("compile", pt2)["methods"][0]["ports"]
    assert as_json("inspect", pt2)["ports"] == as_json("inspect", tmp_path / "m.pte")["ports"] == reported
    keys = "input", "dtype", "sizes", "dynamic", "layout", "dim_order", "note"
    assert [[port[key] for key in keys] for port in reported] == [
        [True, "f32", [8, 3, 4, 5], True, "channels-last", [0, 2, 3, 1], ""],
        [True, "int", [], False, None, [], "fixed to 3"],
        [False, "f32", [8, 3, 4, 5], True, "row-major", [0, 1, 2, 3], ""],
        [False, "int", [], False, None, [], ""],
    ]
    rows = [" ".join(line.split()) for line in ptec("inspect", tmp_path / "m.pte").stdout.splitlines()]
    assert "name dtype sizes layout scale zero point" in rows
    assert "input inputs_0 f32 up to [8,3,4,5] channels-last, dim order 0,2,3,1 - -" in rows


def test_a_size_with_no_bound_is_null(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", lambda x: x + 1, torch.randn(2, 3), dynamic_shapes=({0: Dim.DYNAMIC},))
    assert as_json("inspect", pt2)["ports"][0]["sizes"] == [None, 3]


def test_a_program_tells_its_scales_and_zero_points(tmp_path):
    pte = tmp_path / "m.pte"
    flags = "--quantize", "int8-static", "--calibrate", DIGITS / "calibration.npz", "--io", "uint8,channels-last"
    ports = as_json("compile", DIGITS / "model.pt2", "-o", pte, *flags)["methods"][0]["ports"]
    assert as_json("inspect", pte)["ports"] == ports
    picture = ports[0]
    assert (picture["dtype"], picture["sizes"], picture["layout"]) == ("u8", [360, 8, 8, 1], "channels-last")
    [row] = [line.split() for line in ptec("inspect", pte).stdout.splitlines() if line.startswith("input")]
    assert (float(row[-2]), int(row[-1])) == (pytest.approx(picture["scale"]), picture["zero_point"])


@pytest.mark.parametrize(
    "flags",
    [
        (),
        ("--quantize", "int8"),
        ("--quantize", "8da4w"),
        ("--dtype", "f16"),
        ("--backend", "portable"),
        ("--weights",),
    ],
    ids=" ".join,
)
def test_the_weights_are_most_of_the_file_and_no_more(tmp_path, flags):
    net = Fn(lambda ids, table, layer: layer(table(ids)), table=nn.Embedding(512, 256), layer=nn.Linear(256, 1024))
    pt2 = export_to(tmp_path / "m.pt2", net, torch.arange(64))
    flags += (tmp_path / "m.ptd",) * ("--weights" in flags)
    report = as_json("compile", f"first={pt2}", f"second={pt2}", "-o", tmp_path / "m.pte", *flags)
    stored = report["file_bytes"] + report["weights_bytes"]
    assert 0.9 * stored < as_json("inspect", tmp_path / "m.pte")["weight_bytes"] < stored


def test_an_exports_quantized_weights_count_as_integers(tmp_path):
    def body(x, levels):
        return x @ torch.ops.quantized_decomposed.dequantize_per_tensor(levels, 0.1, 0, -128, 127, torch.int8).T

    levels = torch.randint(-128, 128, (256, 256), dtype=torch.int8)
    pt2 = export_to(tmp_path / "m.pt2", Fn(body, levels=levels), torch.randn(2, 256))
    assert as_json("inspect", pt2)["weight_bytes"] == pytest.approx(levels.numel(), rel=0.02)
