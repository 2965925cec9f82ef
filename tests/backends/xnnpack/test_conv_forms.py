"""The forms that the cost model gives layers, on the stock runtime."""

import json
import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import export_to, mismatch, ptec, run_on_stock_runtime
from stock import WITH_ARM

ANY_SIZE = ("--weight-budget", 400)


def compiled(tmp_path, model, inputs, *flags):
    """The program, and its method's report."""
    export = export_to(tmp_path / "m.pt2", model, *inputs)
    done = ptec("compile", export, "--report", tmp_path / "m.json", *flags)
    assert done.returncode == 0, done.stderr
    return tmp_path / "m.pte", json.loads((tmp_path / "m.json").read_text())["methods"][0]


def kinds_after_checking(tmp_path, model, inputs, *flags, floor_db=105):
    pte, report = compiled(tmp_path, model, inputs, *flags)
    assert mismatch(run_on_stock_runtime(pte, [inputs])[0][0], model(*inputs), floor_db) is None
    return [op["kind"] for op in report["ops"]]


@pytest.mark.parametrize("seed", range(12))
def test_winograd_is_right_at_any_size_and_padding(tmp_path, seed):
    draw = random.Random(seed)
    padding = draw.choice([0, 1, 2, (0, 1), (3, 0)])
    conv = nn.Conv2d(draw.randint(60, 90), draw.randint(60, 90), 3, padding=padding, bias=seed % 3 > 0)
    x = torch.randn(draw.randint(1, 2), conv.in_channels, draw.randint(13, 22), draw.randint(13, 22))
    # The smaller budget has room only for tiles of 2.
    flags = ("--weight-budget", 400 if seed % 2 else 100, "--cpu", "x86" if seed % 2 == 0 else "arm")
    assert "conv" not in kinds_after_checking(tmp_path, nn.Sequential(conv, nn.ReLU()), [x], *flags)


@pytest.mark.parametrize("runtime", WITH_ARM, ids=str)
def test_winograd_on_each_runtime_with_one_transform_for_many_layers(tmp_path, runtime):
    model, x = nn.Sequential(*(nn.Conv2d(48, 48, 3, padding=1) for _ in range(3))), torch.randn(1, 48, 12, 12)
    pte, report = compiled(tmp_path, model, [x], *ANY_SIZE)
    assert "conv" not in [op["kind"] for op in report["ops"]]
    for (result,) in runtime.run(pte, [[x], [x]]):
        assert mismatch(result, model(x), 105) is None


def test_the_budget_bounds_the_file_and_goes_to_the_layers_that_gain_most(tmp_path):
    model = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.MaxPool2d(2), nn.Conv2d(64, 512, 3, padding=1))
    sizes, plain = {}, {}
    for budget in (0, 40, 400):
        pte, report = compiled(tmp_path, model, [torch.randn(1, 64, 32, 32)], "--weight-budget", budget)
        sizes[budget], plain[budget] = (
            pte.stat().st_size,
            [op["module"] for op in report["ops"] if op["kind"] == "conv"],
        )
        verified = ptec("verify", tmp_path / "m.pt2", pte, "--json")
        assert (verified.returncode, json.loads(verified.stdout)["weights"]) == (0, "equal")
    assert plain == {0: ["0", "2"], 40: ["2"], 400: []}
    assert sizes[40] <= 1.4 * sizes[0]


@pytest.mark.parametrize(
    "between",
    [lambda y: y, lambda y: y.sum(1), lambda y: F.max_pool2d(y.abs(), 2), lambda y: y + y.flip(1)],
    ids=["nothing", "sum", "pool", "add"],
)
def test_a_count_of_masked_pixels_keeps_its_zeros(tmp_path, between):
    weight = torch.rand(64, 64, 3, 3)
    mask = torch.zeros(1, 64, 16, 16)
    mask[:, :, :6] = 1

    def is_covered(x):
        return between(F.conv2d(x, weight)) > 0

    pte, _ = compiled(tmp_path, is_covered, [mask], *ANY_SIZE)
    assert torch.equal(run_on_stock_runtime(pte, [[mask]])[0][0], is_covered(mask))


def test_methods_at_several_sizes_still_share_their_filters(tmp_path):
    model = nn.Sequential(nn.Conv2d(64, 64, 3, padding=1), nn.Conv2d(64, 4096, 1))
    sizes = ({2: torch.export.Dim("height", min=2, max=64)},)
    torch.export.save(
        torch.export.export(model, (torch.randn(1, 64, 8, 32),), dynamic_shapes=sizes), tmp_path / "m.pt2"
    )
    done = ptec("compile", tmp_path / "m.pt2", "--shape", "input=1,64,2,32", "--shape", "input=1,64,64,32")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "m.pte").stat().st_size < 1.02 * sum(weight.nbytes for weight in model.parameters())


@pytest.mark.parametrize(("size", "stride", "padding"), [(7, 2, 3), (4, 4, 0), (8, 4, 4), (12, 3, 5), (6, 2, 2)])
@pytest.mark.parametrize("cpu", ["arm", "x86"])
def test_stems_are_right_in_each_form(tmp_path, size, stride, padding, cpu):
    model, x = nn.Conv2d(3, 32, size, stride, padding), torch.randn(2, 3, 48, 60)
    kinds = kinds_after_checking(tmp_path, model, [x], "--cpu", cpu, *ANY_SIZE, floor_db=120)
    assert ("reshape" in kinds) == (cpu == "arm" or size == stride)


def test_x86_gets_a_plain_product_where_arm_keeps_the_convolution(tmp_path):
    model, x = nn.Conv2d(32, 96, (3, 5), padding=2, dilation=(2, 1)), torch.randn(1, 32, 20, 24)
    assert "conv" in kinds_after_checking(tmp_path, model, [x], floor_db=120)
    assert "linear" in kinds_after_checking(tmp_path, model, [x], "--cpu", "x86", floor_db=120)


@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_a_pointwise_convolution_goes_ahead_of_upsampling(tmp_path, mode):
    model = nn.Sequential(nn.Upsample(scale_factor=2, mode=mode), nn.Conv2d(32, 8, 1), nn.ReLU())
    pte, report = compiled(tmp_path, model, [x := torch.randn(1, 32, 6, 6)])
    assert [op["type"] for op in report["ops"] if op["kind"] == "conv"] == ["f32[1,6,6,8]"]
    assert mismatch(run_on_stock_runtime(pte, [[x]])[0][0], model(x), 120) is None


def test_a_large_depthwise_filter_stays_in_float(tmp_path):
    model = nn.Sequential(nn.Conv2d(16, 16, 7, groups=16), nn.Conv2d(16, 16, 3, groups=16))
    np.save(samples := tmp_path / "x.npy", torch.randn(8, 1, 16, 12, 12).numpy())
    _, report = compiled(tmp_path, model, [torch.randn(1, 16, 12, 12)], "--quantize", "int8", "--calibrate", samples)
    large, small = report["quantization"]["layers"]
    assert (large["precision"], large["reason"]) == ("float", "XNNPACK does it far more quickly in float")
    assert small["precision"].startswith("8-bit")


@pytest.mark.parametrize(("kv_heads", "masking"), [(4, "none"), (2, "rows"), (1, "keys"), (4, "causal")])
def test_long_attention_is_done_in_pieces(tmp_path, kv_heads, masking):
    length = 1100
    q, k, v = torch.randn(1, 4, length, 8), *torch.randn(2, 1, kv_heads, length, 8)
    mask = {"rows": torch.rand(4, length, length) < 0.5, "keys": torch.randn(1, 1, 1, length)}.get(masking)
    inputs = [q, k, v] + ([] if mask is None else [mask])

    def attend(q, k, v, *mask):
        return F.scaled_dot_product_attention(q, k, v, *mask, is_causal=masking == "causal", enable_gqa=True)

    pte, report = compiled(tmp_path, attend, inputs)
    assert mismatch(run_on_stock_runtime(pte, [inputs])[0][0], attend(*inputs), 110) is None
    # Done whole, it would hold the scores twice.
    assert report["workspace_bytes"] < 4 * 4 * length**2


@pytest.mark.parametrize(("cpu", "unit"), [("arm", "instructions"), ("x86", "ns")])
def test_the_report_has_each_ops_estimate(tmp_path, cpu, unit):
    model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 1024))
    _, report = compiled(tmp_path, model, [torch.randn(64, 256)], "--cpu", cpu)
    small, tanh, large = (op["cost"] for op in report["ops"])
    assert report["cost_unit"] == unit
    assert tanh < small and large == pytest.approx(4 * small, rel=0.05)
