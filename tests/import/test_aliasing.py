"""In-place ops on views, which a default export leaves as the model wrote them."""

import pytest
import torch
from torch import nn

from harness import Fn, check, refused

VIEWS = {
    "select": lambda h: h[:, 1],
    "strided slice": lambda h: h[1:, ::2],
    "transposed": lambda h: h.t()[2:4],
    "reshaped": lambda h: h.view(2, 2, 6)[1].flatten()[3:9],
    "chunk": lambda h: h.chunk(3, 1)[1],
    "contiguous, a view": lambda h: h[1:].contiguous(),
    "contiguous, a copy": lambda h: h.t().contiguous(),
    "reshape, a copy": lambda h: h[:, :3].reshape(-1),
    "to, a view": lambda h: h.float(),
    "to, a copy": lambda h: h.double(),
    "diagonal": lambda h: h.diagonal(1),
    "raw strides": lambda h: h.as_strided((2, 2), (7, 2), 1),
    "one of overlapping windows": lambda h: h.unfold(1, 3, 1)[:, 1],
    "one of repeated rows": lambda h: h.expand(3, 4, 6)[0],
    "one of a list": lambda h: torch.atleast_3d(h[0], h)[1],
    "dropout": lambda h: torch.dropout(h, 0.5, False),
}


@pytest.mark.parametrize("name", VIEWS)
def test_a_write_shows_in_every_alias_and_no_copy(name):
    def body(x):
        h = x + 1
        older, before, view = h[2], h.clone(), VIEWS[name](h)
        view.mul_(3)
        seen = view.clone()
        h[2:] += 1
        return h, older, before, seen, view

    check(body, torch.randn(4, 6))


@pytest.mark.parametrize("top", ["transposed", "one of overlapping windows"])
def test_writes_through_long_chains_of_views(top):
    def body(x):
        h = x + 1
        chain, seen = [VIEWS[top](h)], []
        for k in range(30):
            chain.append(chain[-1][1:] if k == 20 else chain[-1].t())
            chain[-1][k % 2].add_(k)
            if k in (18, 26):
                chain[-3].mul_(2)
                seen.append(chain[17][0].clone())
            if k in (22, 24):
                (h[1] if k == 22 else chain[3]).neg_()
        return *seen, chain[25], h, chain[-1]

    check(body, torch.randn(4, 6))


def test_a_write_whose_result_is_unused_still_happens():
    def body(x):
        mask = x.new_zeros(4, 6)
        mask[1:3, :2] = 5
        return x + mask

    check(body, torch.randn(4, 6), delegated=True)


def test_state_keeps_its_initial_value_and_outputs_keep_the_old_one():
    def body(x, total):
        old = total.clone()
        total[1:] += x
        return old, total * 1

    check(Fn(body, total=torch.randn(3, 4)), torch.randn(4), more=[torch.randn(4), torch.randn(4)])


@pytest.mark.parametrize("layer", [nn.Dropout(), nn.BatchNorm1d(4)])
def test_training_mode_is_named(layer):
    layer.train = lambda mode: layer
    refused(layer, torch.randn(3, 4), match=r"training mode(?s:.*)model\.eval\(\)")
