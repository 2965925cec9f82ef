"""Whole layers on the stock runtime, and how much of them is delegated."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import Fn, census, check, export_to, ptec


def trained_norm(channels):
    norm = nn.BatchNorm2d(channels)
    for values in (norm.weight, norm.bias, norm.running_mean, norm.running_var):
        nn.init.uniform_(values, 0.5, 2)
    return norm


def compiled(tmp_path, model, *inputs, flags=()):
    assert ptec("compile", export_to(tmp_path / "m.pt2", model, *inputs), *flags).returncode == 0
    return tmp_path / "m.pte"


def test_an_inverted_residual_block_is_one_call():
    def block(x, body, squeeze):
        y = body(x)
        return F.max_pool2d(y * F.hardsigmoid(squeeze(y.mean((2, 3), keepdim=True))) + x, 3, 2, 1).flatten(1)

    layers = [nn.Conv2d(4, 8, 1), trained_norm(8), nn.ReLU6(True), nn.Conv2d(8, 8, 3, padding=1, groups=8)]
    body = nn.Sequential(*layers, nn.Hardswish(), nn.Conv2d(8, 4, 1, bias=False), trained_norm(4))
    check(Fn(block, body=body, squeeze=nn.Conv2d(4, 4, 1)), torch.randn(2, 4, 9, 7), delegated=True)


def test_1d_convolutions_are_one_call():
    net = nn.Sequential(nn.Conv1d(3, 5, 3, padding=1), nn.GELU(), nn.Conv1d(5, 4, 3, stride=2))
    check(net, torch.randn(2, 3, 17), delegated=True)


def test_a_transformer_block_is_one_call():
    def block(x, mask, norm, qkv):
        q, k, v = qkv(norm(x)).view(2, 5, 3, 2, 4).permute(2, 0, 3, 1, 4)
        return x + F.scaled_dot_product_attention(q, k, v, mask[:, None, None]).transpose(1, 2).reshape(2, 5, 8)

    net = Fn(block, norm=nn.LayerNorm(8), qkv=nn.Linear(8, 24))
    check(net, torch.randn(2, 5, 8), torch.tensor([[1, 1, 1, 0, 0], [1, 0, 1, 1, 1]]).bool(), delegated=True)


LOWEST = torch.finfo(torch.float32).min
MASKS = {
    "bool": torch.tensor([[True, False, True], [False, False, False], [False, True, False]]),
    "float": torch.tensor([[0, -torch.inf, 2], [-torch.inf] * 3, [-torch.inf, LOWEST, LOWEST]]),
}


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("constant", [False, True])
def test_a_fully_masked_row_gives_zeros(kind, constant):
    inputs, mask = torch.randn(3, 1, 2, 3, 4).unbind(), MASKS[kind]
    assert F.scaled_dot_product_attention(*inputs, mask)[:, :, 1].eq(0).all()
    if constant:
        check(Fn(F.scaled_dot_product_attention, attn_mask=mask), *inputs, delegated=True)
    else:
        check(F.scaled_dot_product_attention, *inputs, mask, delegated=True)


def test_causal_attention_with_shared_heads():
    inputs = torch.randn(1, 6, 5, 4), torch.randn(1, 2, 5, 4), torch.randn(1, 2, 5, 4)
    check(lambda *qkv: F.scaled_dot_product_attention(*qkv, is_causal=True, enable_gqa=True), *inputs, delegated=True)


def test_a_weight_that_is_also_an_operand_outlives_packing():
    check(Fn(lambda x, w: F.linear(x, w) + w, w=torch.randn(64, 64)), torch.randn(64, 64), delegated=True)


def test_equal_weights_are_stored_once(tmp_path):
    weight = torch.randn(256, 256)
    net = Fn(lambda x, a, b: F.linear(F.linear(x, a).relu(), b), a=weight, b=weight.clone())
    assert compiled(tmp_path, net, torch.randn(1, 256)).stat().st_size < 1.1 * weight.nbytes


def test_reshapes_and_leading_slices_cost_no_call_and_no_memory(tmp_path):
    x = torch.randn(4, 6, 100)
    model = Fn(lambda x: x.view(24, 100)[8:].atan().flatten())
    check(model, x)
    found = census(compiled(tmp_path, model, x, flags=["--backend", "portable"]))
    assert found.kernels == {"aten::atan": 1}
    assert found.arena_bytes < 1.7 * x.nbytes


@pytest.mark.parametrize(
    ("size", "options", "shape"),
    [
        (7, {"padding": 3}, (9, 8)),
        (7, {"padding": 3}, (1, 2)),
        ((9, 4), {"stride": 2, "dilation": 2, "padding": 1}, (21, 12)),
        ((2, 31), {"padding": (0, 15)}, (3, 40)),
    ],
)
def test_large_depthwise_filters_are_split_for_the_fast_kernels(tmp_path, size, options, shape):
    layer, x = nn.Conv2d(4, 4, size, groups=4, **options), torch.randn(2, 4, *shape)
    check(layer, x, delegated=True)
    dump = ptec("compile", export_to(tmp_path / "m.pt2", layer, x), "--dump-after", "partition").stderr
    assert dump.count(" = conv(") > 1


def test_half_attention_with_a_constant_mask_works_in_f32():
    inputs = (torch.randn(3, 1, 2, 4, 8) * torch.tensor([300, 300, 1]).view(3, 1, 1, 1, 1)).half().unbind()
    check(Fn(F.scaled_dot_product_attention, attn_mask=torch.ones(4, 4).tril().bool()), *inputs)


def test_an_f32_mask_on_half_attention_is_not_narrowed():
    mask = torch.tensor([[0.0] * 3, [-1e9] * 3, [0, -1e9, 0]])
    check(F.scaled_dot_product_attention, *torch.randn(3, 1, 2, 3, 4).half().unbind(), mask)
