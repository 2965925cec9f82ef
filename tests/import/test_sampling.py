"""Interpolation and grid sampling."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from harness import check, refused

LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def resized(
    x,
    targets=({"size": 3}, {"size": 11}, {"size": 1}, {"scale_factor": 2}, {"scale_factor": 1.7}, {"scale_factor": 0.6}),
):
    rank = x.dim() - 2
    modes = [{"mode": mode} for mode in ("nearest", "nearest-exact", "area")]
    for mode, corners in itertools.product([LINEAR[rank], "bicubic"][: 2 if rank == 2 else 1], [False, True]):
        modes += [{"mode": mode, "align_corners": corners, "antialias": a} for a in {False, rank == 2}]
    return [F.interpolate(x, **target, **mode) for target in targets for mode in modes]


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_interpolate(rank):
    check(resized, torch.randn(2, 2, *(7, 5, 4)[:rank]))


def test_factors_that_keep_or_double_the_size():
    def function(x):
        images = [x[0], x, torch.cat([x] * 31, -1), x[None]]
        modes = [(y, mode) for y in images for mode in ("nearest", "nearest-exact", LINEAR[y.dim() - 2])]
        return [
            F.interpolate(y, scale_factor=s, mode=mode) for y, mode in [*modes, (x, "bicubic")] for s in (1.15, 2.15)
        ]

    check(function, torch.randn(1, 2, 5, 6))


def test_decomposed_interpolate():
    check(lambda x: resized(x, [{"scale_factor": 1.7}]), torch.randn(1, 2, 7, 5), decompose=True)


def test_dynamic_interpolate():
    check(
        lambda x: resized(x, [{"size": 5}, {"scale_factor": 2}, {"scale_factor": 0.6}]),
        torch.randn(1, 2, 9, 7),
        more=[torch.randn(1, 2, 16, 7)],
        dynamic_shapes=[{2: Dim("h", min=6, max=20)}],
    )


def test_bytes_take_nearest_only():
    image = torch.randint(0, 256, (1, 3, 4, 5), dtype=torch.uint8)
    check(lambda x: (F.interpolate(x, scale_factor=2), F.interpolate(x, size=3, mode="nearest-exact")), image)
    refused(lambda x: F.interpolate(x, size=3, mode="bilinear"), image, match="convert the image to float")


def sampled(x, grid):
    modes = ["bilinear", "nearest", "bicubic"][: 3 if x.dim() == 4 else 2]
    return [
        F.grid_sample(x, grid, *o) for o in itertools.product(modes, ["zeros", "border", "reflection"], [False, True])
    ]


@pytest.mark.parametrize("rank", [2, 3])
def test_grid_sample(rank):
    check(sampled, torch.randn(2, 3, *(4, 5, 1)[:rank]), torch.randn(2, *(3, 6, 2)[:rank], rank) * 1.5)


def test_dynamic_spatial_transformer():
    def function(x, theta):
        return [F.grid_sample(x, F.affine_grid(theta, (2, 3, 6, 4), a), align_corners=a) for a in (False, True)]

    theta = torch.randn(2, 2, 3)
    more = [(torch.randn(2, 3, 8, 5), theta)]
    check(function, torch.randn(2, 3, 4, 5), theta, more=more, dynamic_shapes=[{2: Dim("h", max=9)}, None])


def test_affine_grid_in_3d():
    check(lambda theta: [F.affine_grid(theta, (2, 1, 3, 1, 4), a) for a in (False, True)], torch.randn(2, 3, 4))
