"""Graphs that PyTorch has quantized. A backend rounds a little differently, so these have a floor of their own."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch import nn
from torchao.quantization import Int8DynamicActivationIntxWeightConfig, IntxWeightOnlyConfig, quantize_
from torchao.quantization.granularity import PerAxis, PerGroup
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.utils import unwrap_tensor_subclass

from harness import Fn, census, check, export_to, ptec, refused

ops = torch.ops.quantized_decomposed
INT8 = (-128, 127, torch.int8)
ROUNDED_DB = 25


def by_pt2e(net, x, sizes=None, **config):
    from executorch.backends.xnnpack.quantizer import xnnpack_quantizer as xq

    quantizer = xq.XNNPACKQuantizer().set_global(xq.get_symmetric_quantization_config(**config))
    observed = prepare_pt2e(torch.export.export(net.eval(), (x,), dynamic_shapes=sizes).module(), quantizer)
    observed(x)
    return Wrapped(convert_pt2e(observed))


class Wrapped(nn.Module):
    """An exported module refuses eval()."""

    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def train(self, mode=True):
        return self

    def forward(self, x):
        return self.inner(x)


def stays_small(tmp_path, net, x, limit):
    done = ptec("compile", export_to(tmp_path / "m.pt2", net, x))
    assert "stored as floats" not in done.stderr
    assert (tmp_path / "m.pte").stat().st_size < limit
    return census(tmp_path / "m.pte")


@pytest.mark.parametrize("per_channel", [False, True])
def test_static_int8_is_one_call_in_integers(tmp_path, per_channel):
    def body(x, a, depthwise, up, line, head):
        y = torch.max_pool2d(a(x).relu(), 2)
        y = up((y + depthwise(y)).relu())
        return head(line(y.flatten(2)).relu().mean(2))

    convs = {"a": nn.Conv2d(3, 64, 3), "depthwise": nn.Conv2d(64, 64, 3, padding=1, groups=64)}
    convs |= {"up": nn.ConvTranspose2d(64, 48, 2, 2), "line": nn.Conv1d(48, 64, 3), "head": nn.Linear(64, 200)}
    x = torch.randn(2, 3, 10, 10)
    net = by_pt2e(Fn(body, **convs), x, is_per_channel=per_channel)
    check(net, x, floor_db=ROUNDED_DB, delegated=True)
    stays_small(tmp_path, net, x, 60_000)


@pytest.mark.parametrize("varies", [False, True])
def test_a_large_depthwise_filter_is_delegated(tmp_path, varies):
    x, sizes = torch.randn(1, 16, 12, 12), ({2: torch.export.Dim("height", min=8, max=32)},) if varies else None
    net = by_pt2e(nn.Sequential(nn.Conv2d(16, 16, 7, padding=3, groups=16)), x, sizes, is_per_channel=True)
    torch.export.save(torch.export.export(net, (x,), dynamic_shapes=sizes), tmp_path / "m.pt2")
    done = ptec("compile", tmp_path / "m.pt2", "--require-full", "--verify")
    assert done.returncode == 0, done.stderr


def test_dynamic_int8(tmp_path):
    x, layers = torch.randn(2, 8, 6, 6), [nn.Conv2d(8, 64, 3), nn.Flatten(2), nn.Linear(16, 512), nn.Linear(512, 64)]
    net = by_pt2e(nn.Sequential(*layers), x, is_per_channel=True, is_dynamic=True)
    check(net, x, floor_db=ROUNDED_DB, delegated=True)
    stays_small(tmp_path, net, x, 60_000)


@pytest.mark.parametrize("unwrap", [False, True])
def test_torchao_groups_and_tables(tmp_path, unwrap):
    net, x = nn.Sequential(nn.Embedding(300, 128), nn.Linear(128, 256), nn.Linear(256, 64)), torch.tensor([[3, 299, 7]])
    four_bits = IntxWeightOnlyConfig(weight_dtype=torch.int4, granularity=PerGroup(32))
    quantize_(net, four_bits, lambda module, name: name == "0")
    grouped = Int8DynamicActivationIntxWeightConfig(weight_dtype=torch.int4, weight_granularity=PerGroup(32))
    quantize_(net, grouped, lambda module, name: name == "1")
    quantize_(
        net, IntxWeightOnlyConfig(weight_dtype=torch.int8, granularity=PerAxis(0)), lambda module, name: name == "2"
    )
    if unwrap:
        unwrap_tensor_subclass(net)
    check(net, x, floor_db=ROUNDED_DB)
    assert set(stays_small(tmp_path, net, x, 70_000).kernels) == {"aten::index_select"}


def test_each_decomposed_form_is_exact():
    def body(x, scales, zeros, groups, group_zeros):
        by_channel = ops.quantize_per_channel(x, scales, zeros, 0, *INT8)
        by_group = ops.quantize_per_channel_group(x, groups, group_zeros, -8, 7, torch.int8, 4)
        token_scales, token_zeros = ops.choose_qparams_per_token(x, torch.int8)
        by_token = ops.quantize_per_token(x, token_scales, token_zeros, *INT8)
        unsigned = ops.quantize_per_tensor(x, 0.03, 100, 0, 127, torch.uint8)
        chosen = ops.choose_qparams_symmetric.tensor(x, -128, 127, 1e-6, torch.int8)
        return (
            *(by_channel, by_group, unsigned, chosen[0].float()),
            ops.dequantize_per_channel(by_channel, scales, zeros, 0, *INT8),
            ops.dequantize_per_channel_group(by_group, groups, group_zeros, -8, 7, torch.int8, 4, torch.float32),
            ops.dequantize_per_token(by_token, token_scales, token_zeros, *INT8, torch.float32),
            ops.dequantize_per_tensor(unsigned, 0.03, 100, 0, 127, torch.uint8),
        )

    parts = {"scales": torch.rand(3) / 50 + 0.01, "zeros": torch.tensor([3, 0, -9])}
    parts |= {"groups": torch.rand(3, 2) / 4 + 0.1, "group_zeros": torch.tensor([[0, 1], [2, -1], [0, 0]])}
    check(Fn(body, **parts), torch.randn(3, 8))


@pytest.mark.parametrize("decompose", [False, True])
def test_fake_quantize_is_exact(decompose):
    def body(x, given, scales, zeros):
        limits = [(-128, 127), (0, 255), (-8, 7), (0, 65535)]
        return (
            *(torch.fake_quantize_per_tensor_affine(x, 0.03, 3, *pair) for pair in limits),
            torch.fake_quantize_per_tensor_affine(x, given, zeros[0], 0, 127),
            torch.fake_quantize_per_channel_affine(x, scales, zeros, 1, -128, 127),
        )

    net = Fn(body, scales=torch.rand(3) / 50 + 0.01, zeros=torch.tensor([3, 0, -9], dtype=torch.int32))
    check(net, torch.randn(8, 3) * 3, torch.tensor(0.02), decompose=decompose)


@pytest.mark.parametrize("decompose", [False, True])
def test_a_fake_quantized_layer_runs_in_integers(tmp_path, decompose):
    def body(x, line, scales, zeros, scale):
        weight = torch.fake_quantize_per_channel_affine(line.weight, scales, zeros, 0, -127, 127)
        y = nn.functional.linear(
            torch.fake_quantize_per_tensor_affine(x, scale, zeros[0], -128, 127), weight, line.bias
        )
        return torch.fake_quantize_per_tensor_affine(y, 0.02, 128, 0, 255)

    line, x = nn.Linear(128, 128), torch.randn(4, 128)
    parts = {"scales": line.weight.detach().abs().amax(1) / 127, "zeros": torch.zeros(128, dtype=torch.int32)}
    net = Fn(body, line=line, scale=torch.tensor(0.03), **parts)
    check(net, x, floor_db=ROUNDED_DB, delegated=True, decompose=decompose)
    stays_small(tmp_path, net, x, 25_000)


def test_fake_quantize_refuses_float_zero_points():
    net = Fn(lambda x, zeros: torch.fake_quantize_per_channel_affine(x, zeros + 1, zeros, 0, 0, 9), zeros=torch.rand(2))
    refused(net, torch.randn(2, 3), match="zero points are floats")


@pytest.mark.parametrize(
    ("scale", "zero", "message"),
    [(0.0, 0, "scale of 0"), (-1.0, 0, "scale of -1"), (torch.inf, 0, "scale of inf"), (0.1, 300, "zero point of 300")],
)
def test_bad_parameters_name_the_layer(scale, zero, message):
    layer = Fn(lambda q: ops.dequantize_per_tensor(q, scale, zero, *INT8))
    refused(
        nn.Sequential(layer), torch.ones(3, dtype=torch.int8), match=f"dequantize_per_tensor.default in 0.*{message}"
    )
