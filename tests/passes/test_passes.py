"""Graphs in which a rewrite could go wrong, run away, or swell the file."""

import torch
from torch import nn

from harness import Fn, census, check, export_to, ptec


def test_an_infinite_factor_is_not_folded_into_weights():
    check(Fn(lambda x, layer: layer(x) * torch.inf, layer=nn.Linear(4, 3)), torch.randn(2, 4))


def test_a_weight_that_many_products_share_is_stored_once(tmp_path):
    def body(x, w):
        for k in range(4):
            x = (x @ w) * (0.1 + k)
        return x

    w = torch.randn(600, 600)
    ptec("compile", export_to(tmp_path / "m.pt2", Fn(body, w=w), torch.randn(1, 600)))
    assert (tmp_path / "m.pte").stat().st_size < 1.1 * w.nbytes


def test_filling_a_tensor_row_by_row_is_one_concatenation(tmp_path):
    def body(x):
        rows = torch.zeros(110, 256)
        for k in range(110):
            rows[k] = x + k
        return rows, rows[0] * 2

    x = torch.randn(256)
    check(body, x)
    ptec("compile", export_to(tmp_path / "m.pt2", body, x), "--backend", "portable")
    assert census(tmp_path / "m.pte").kernels["aten::cat"] == 1


def test_a_slice_of_a_long_chain_of_concatenations():
    def body(x):
        joined, total = x, 0
        for _ in range(210):
            joined = torch.cat([joined, x])
            total = total + joined.sum()
        return joined[0], total

    check(body, torch.rand(1), routes=["xnnpack"])
