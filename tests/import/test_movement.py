"""Views, rearrangements and new tensors, as exported and in Core ATen ops."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from harness import check, refused

both_forms = pytest.mark.parametrize("decompose", [False, True])


def views(x):
    return (
        x.diagonal(),
        x.diagonal(-1, 2, 1),
        x.unfold(1, 2, 1),
        x.unfold(2, 2, 2),
        x.movedim((0, 1), (2, 0)),
        x.swapaxes(0, 2),
        x[0].T,
        x.mH,
        x.tensor_split([1, -2], 2),
        x.hsplit([2]),
        torch.atleast_3d(x[0], x[0, 0]),
        torch.broadcast_tensors(x, x[0, :, :1]),
        torch.meshgrid(x[0, 0], x[0, :, 0], indexing="xy"),
    )


def rearrangements(x):
    return (
        x.flip(0, -1),
        x.rot90(3, (1, 2)),
        x.repeat(2, 1, 2, 1),
        x.tile(2),
        x.repeat_interleave(2, 1),
        torch.dstack([x[0], x[1]]),
        torch.column_stack([x[0, :, 0], x[1]]),
        x.tril(-1),
        x.triu(2),
        x[0].diag(1),
        x.diag_embed(-1, 2, 0),
        torch.block_diag(x[0], x[1, 0]),
        x.slice_scatter(x[:, :, 1:4:2], 2, 0, 4, 2),
        x.select_scatter(x[0], 0, -1),
        x.diagonal_scatter(x.diagonal(1), 1),
        F.pixel_shuffle(x.repeat(4, 1, 1), 2),
        F.pixel_unshuffle(x[:, :2, :4], 2),
        [F.pad(x, (2, 1, 1, -1), mode) for mode in ("constant", "reflect", "replicate", "circular")],
    )


@both_forms
@pytest.mark.parametrize("family", [views, rearrangements])
def test_movement(family, decompose):
    check(family, torch.randn(3, 4, 6), decompose=decompose)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64, torch.uint8])
def test_movement_in_other_dtypes(dtype):
    check(lambda x: (views(x), rearrangements(x)), (torch.rand(3, 4, 6) * 100).to(dtype))


@pytest.mark.parametrize("family", [views, rearrangements])
def test_movement_with_sizes_that_vary(family):
    shapes = [{1: Dim.AUTO, 2: Dim.AUTO}]
    check(family, torch.randn(3, 5, 8), more=[torch.randn(3, 6, 10)], dynamic_shapes=shapes, flags=["--bound", "12"])


def test_borders_and_shuffles_are_delegated():
    def body(x):
        padded = [F.pad(x, (2, 1, 1, 2), mode) for mode in ("reflect", "replicate", "circular")]
        return padded, F.pixel_shuffle(x, 2), F.channel_shuffle(x, 2), x.repeat_interleave(2, 1), x.flip(1)

    check(body, torch.randn(2, 4, 5, 6), delegated=True)


@both_forms
def test_raw_strides_follow_pytorchs_layout(decompose):
    def body(x):
        return (
            x.as_strided((3, 3), (2, 1), 4),
            (x.t() + 1).as_strided((5, 2), (3, 2)),
            x[1:, :4].as_strided((2, 2), (6, 2)),
            x.as_strided_scatter(x[:2, :2] * 2, (2, 2), (1, 7), 3),
            x.clone().resize_(2, 5),
        )

    check(body, torch.randn(4, 6), decompose=decompose)


def test_combinations():
    check(lambda x: (torch.combinations(x, 3), torch.combinations(x, 2, with_replacement=True)), torch.randn(5))


def test_splitting_at_a_tensor_is_refused():
    refused(lambda x, at: x.tensor_split(at), torch.randn(5), torch.tensor([1, 3]), match="as Python numbers")


def test_raw_strides_beyond_the_input_are_refused():
    refused(lambda x: x[0].as_strided((2, 6), (6, 1)), torch.randn(4, 6), match="outside its input")


def test_integers_viewed_as_other_integers():
    check(
        lambda x: [x.view(t) for t in (torch.uint8, torch.int16, torch.int64)],
        torch.randint(-(2**31), 2**31, (3, 4)).int(),
    )


def test_the_bits_of_floats_are_refused():
    refused(lambda x: x.view(torch.int32), torch.randn(4), match="viewing the bits of f32 as i32")


@both_forms
def test_new_tensors(decompose):
    def body(x, labels):
        windows = (torch.hann_window, torch.hamming_window, torch.bartlett_window, torch.blackman_window)
        return (
            torch.eye(3, 4) * x,
            x.clone().fill_diagonal_(7),
            torch.linspace(-2, 3, 7),
            torch.linspace(0, 10, 4, dtype=torch.int64),
            torch.logspace(-1, 2, 5, base=3),
            [(window(8), window(7, periodic=False), window(1)) for window in (*windows, torch.kaiser_window)],
            F.one_hot(labels, 5),
            torch.tril_indices(3, 4, 1),
            torch.triu_indices(4, 3, -1),
        )

    check(body, torch.randn(3, 4), torch.tensor([[0, 4], [2, 2]]), decompose=decompose)
