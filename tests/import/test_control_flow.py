import pytest
import torch
from torch import nn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop
from torch.export import Dim

from harness import Fn, census, check, export_to, ptec, refused

ROWS = ({0: Dim("rows", min=2, max=9)},)


@pytest.mark.parametrize("decompose", [False, True])
def test_cond_delegates_the_weights_in_its_branches(tmp_path, decompose):
    def body(x, a, b):
        return torch.cond(x.sum() > 0, lambda v: a(v).relu(), lambda v: b(v) * 2, (x,)) + x

    net, x = Fn(body, a=nn.Linear(4, 4), b=nn.Linear(4, 4)), torch.rand(3, 4)
    check(net, x, more=[-x, x], decompose=decompose)
    ptec("compile", export_to(tmp_path / "m.pt2", net, x, decompose=decompose))
    assert set(census(tmp_path / "m.pte").kernels) <= {"aten::lt", "aten::clone"}


def test_a_result_outlives_a_later_nested_cond():
    def body(x):
        first = torch.cond(x.sum() > 0, lambda v: v.clone(), lambda v: v * -3, (x,))

        def nested(v):
            return torch.cond(v.sum() > 5, lambda w: w * 2, lambda w: w - 7, (v + 1,))

        return first, torch.cond(first.sum() > 1, nested, lambda v: v - 10, (first,))

    check(body, torch.tensor([2.0]), more=[torch.tensor([v]) for v in (9.0, 0.5, -4.0)])


def test_cond_on_a_size_with_results_of_different_sizes():
    def body(x):
        return torch.cond(x.shape[0] > 3, lambda v: v[:2] + v.shape[0], lambda v: v + 1, (x,)).flatten() * 2

    check(body, torch.randn(4, 3), more=[torch.randn(3, 3), torch.randn(9, 3)], dynamic_shapes=ROWS)


def test_while_loop_that_swaps_its_values_and_may_not_run():
    def body(count, a, b, layer):
        shift = a.sin()
        return while_loop(lambda i, *_: i > 0, lambda i, p, q: (i - 1, q.clone(), layer(p) + shift), (count, a, b))

    a, b = torch.randn(2, 3, 4).unbind()
    more = [(torch.tensor(n), b, a) for n in (0, 1, 6)]
    check(Fn(body, layer=nn.Linear(4, 4)), torch.tensor(3), a.clone(), b.clone(), more=more)


@pytest.mark.parametrize("dynamic", [False, True])
def test_scan_and_map(dynamic):
    def body(x, w):
        last, each = scan(lambda carry, row: ((carry + row * w).tanh(), carry * 2), torch.zeros(3), x)
        return last, each, map_rows(lambda row, scale: row.cumsum(0) * scale, x, w)

    more = [torch.randn(rows if dynamic else 4, 3) for rows in (2, 9)]
    check(Fn(body, w=torch.randn(3)), torch.randn(4, 3), more=more, dynamic_shapes=ROWS if dynamic else None)


def test_writes_carry_out_of_no_grad():
    def body(x, total):
        with torch.no_grad():
            row = total.add_(x)[0]
        row.mul_(2)
        return total + 0

    check(Fn(body, total=torch.randn(2, 3)), torch.randn(3), more=[torch.randn(3)])


def test_autocast_is_refused_only_when_enabled():
    def body(x, enabled):
        with torch.autocast("cpu", enabled=enabled):
            return x @ x

    check(lambda x: body(x, False), torch.randn(3, 3))
    refused(lambda x: body(x, True), torch.randn(3, 3), match="autocast")
