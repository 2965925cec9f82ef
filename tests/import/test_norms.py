"""Normalization layers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from harness import Fn, check, refused


def norms():
    layers = nn.ModuleList(
        [
            nn.BatchNorm2d(4),
            nn.BatchNorm2d(4, track_running_stats=False),
            nn.InstanceNorm2d(4),
            nn.InstanceNorm2d(4, affine=True, track_running_stats=True),
            nn.GroupNorm(2, 4),
            nn.LayerNorm(6),
            nn.LayerNorm(6, elementwise_affine=False),
            nn.RMSNorm(6),
        ]
    )
    for tensor in layers.state_dict().values():
        tensor.copy_(torch.rand(tensor.shape) + 0.5)
    return Fn(lambda x, layers: [layer(x) for layer in layers], layers=layers)


@pytest.mark.parametrize(
    ("dtype", "decompose"),
    [
        (torch.float32, False),
        (torch.float32, True),
        (torch.float16, False),
        (torch.bfloat16, True),
        (torch.float64, False),
    ],
)
def test_norms(dtype, decompose):
    check(norms().to(dtype), torch.randn(2, 4, 5, 6).to(dtype), decompose=decompose)


def test_dynamic_norms():
    shapes = [{0: Dim("n", max=4), 2: Dim("h", max=9)}]
    check(norms(), torch.randn(2, 4, 5, 6), more=[torch.randn(3, 4, 8, 6)], dynamic_shapes=shapes)


def test_statistics():
    def function(x, w):
        return (
            torch.native_layer_norm(x, (4, 5), None, w, 1e-3),
            torch.native_group_norm(x, w[:, 0].contiguous(), None, 2, 4, 5, 2, 1e-3),
            torch.native_batch_norm(x, None, None, None, None, True, 0.1, 1e-3),
            F.local_response_norm(x, 3, alpha=0.5),
            [torch._weight_norm(x, torch.norm_except_dim(x + 1, 2, dim), dim) for dim in (-1, 0, 1)],
        )

    check(function, torch.randn(2, 4, 5), torch.randn(4, 5))


def test_rows_far_from_zero():
    check(nn.LayerNorm(64), torch.randn(3, 64) + 100)


def test_updating_statistics_is_training():
    model = Fn(lambda x, mean, var: F.batch_norm(x, mean, var, training=True), mean=torch.zeros(3), var=torch.ones(3))
    refused(model, torch.randn(4, 3), match="training mode")
