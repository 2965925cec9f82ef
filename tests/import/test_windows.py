"""Convolution, pooling and patches."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from harness import Fn, check

both_forms = pytest.mark.parametrize("decompose", [False, True])
IMAGE = [{2: Dim("h", min=8, max=20), 3: Dim("w", min=8, max=20)}]


def side_by_side(*layers):
    return Fn(lambda x, layers: [layer(x) for layer in layers], layers=nn.ModuleList(layers))


def convolutions(rank):
    plain, transposed = getattr(nn, f"Conv{rank}d"), getattr(nn, f"ConvTranspose{rank}d")
    return side_by_side(
        plain(4, 6, 3, stride=2, padding=1, groups=2),
        plain(4, 8, 2, padding="same", groups=4, bias=False),
        plain(4, 2, 2, dilation=3, padding=4),
        nn.utils.parametrizations.weight_norm(plain(4, 3, 1)),
        transposed(4, 6, 3, stride=2, padding=1, output_padding=1, groups=2),
        transposed(4, 3, 2, dilation=3, output_padding=2),
        transposed(4, 2, 2, stride=3, padding=2, bias=False),
    )


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_convolution(rank):
    check(convolutions(rank), torch.randn(2, 4, *(5, 6, 4)[:rank]), decompose=rank == 1)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_convolution_dtypes(dtype):
    check(convolutions(2).to(dtype), torch.randn(4, 5, 6).to(dtype))


def test_dynamic_convolution():
    check(convolutions(2), torch.randn(1, 4, 9, 10), more=[torch.randn(1, 4, 12, 9)], dynamic_shapes=IMAGE)


def test_filters_that_are_inputs():
    def function(x, w, b):
        return (
            F.conv2d(x, w, b, padding=1, groups=2),
            F.conv_transpose2d(x, w, stride=2),
            F.conv_transpose2d(x, w, b, groups=2),
            F.conv2d(x[:0], w, groups=2),
            F.conv_tbc(x[0], w.reshape(3, 6, 4), b, 1),
        )

    check(function, torch.randn(2, 4, 5, 6), torch.randn(4, 2, 3, 3), torch.randn(4))


def pools(x):
    names = ["max_pool", "avg_pool", "adaptive_max_pool", "adaptive_avg_pool", "lp_pool", "max_unpool"]
    largest, average, adaptive_largest, adaptive_average, lp, unpool = (getattr(F, f"{n}{x.dim() - 2}d") for n in names)
    return [
        largest(x, 3, 2, 1, ceil_mode=True, return_indices=True),
        largest(x, 2, 1, 1, dilation=2, return_indices=True),
        largest(x[0], 1, 2),
        largest(x, 2, 3),
        average(x, 1),
        average(x, 1, 2),
        average(x, 3, 2, 1, ceil_mode=True),
        average(x, 3, 2, 1, ceil_mode=True, count_include_pad=False),
        [adaptive_largest(x, size, return_indices=True) for size in (1, 3, 7)],
        [adaptive_average(x, size) for size in (1, 2, 3, 7)],
        lp(x, 2, 2),
        unpool(*largest(x, 2, return_indices=True), 2, output_size=x.shape[2:]),
    ]


@pytest.mark.parametrize(("rank", "decompose"), [(1, False), (2, False), (2, True), (3, False)])
def test_pooling(rank, decompose):
    # Rounding makes ties, which the indices must break as PyTorch does.
    check(pools, torch.randn(2, 3, *(8, 5, 6)[:rank]).round(), decompose=decompose)


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_pooling_dtypes(dtype):
    check(pools, torch.randn(1, 2, 6, 7).to(dtype))


def test_pooling_of_nans_and_infinities():
    x = torch.randn(1, 2, 7, 7)
    x[0, 0, :3], x[0, 1, 2, 1:4] = -torch.inf, torch.nan
    check(
        lambda x: (F.max_pool2d(x, 3, 2, 1, return_indices=True), F.adaptive_avg_pool2d(x, 4)),
        x,
        routes=("portable", "engine"),
    )


def test_dynamic_pooling():
    def function(x):
        return (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.avg_pool2d(x, 3, 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 2, 1, divisor_override=2),
            F.adaptive_avg_pool2d(x, (3, 5)),
            F.adaptive_max_pool2d(x, (3, 5), return_indices=True),
        )

    # With ceil_mode, the export holds for one parity of each size only.
    shapes = [{2: 2 * Dim("h", min=4, max=10) + 1, 3: 2 * Dim("w", min=4, max=10)}]
    check(function, torch.randn(1, 2, 9, 10), more=[torch.randn(1, 2, 19, 14)], dynamic_shapes=shapes)


def test_fractional_max_pool():
    def function(x, samples):
        return (
            F.fractional_max_pool2d(x[:, :, 0], 2, (4, 3), return_indices=True, _random_samples=samples[..., :2]),
            F.fractional_max_pool3d(x, 2, (1, 4, 3), return_indices=True, _random_samples=samples),
        )

    check(function, torch.randn(2, 3, 4, 9, 8), torch.rand(2, 3, 3))


def patches(x):
    options = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 2), "stride": (1, 2)}
    columns = F.unfold(x, **options)
    return columns, F.fold(columns, x.shape[2:], **options), F.fold(F.unfold(x[0], 2), x.shape[2:], 2)


@both_forms
def test_patches(decompose):
    check(patches, torch.randn(2, 3, 5, 6), decompose=decompose)
