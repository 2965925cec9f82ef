import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from harness import Fn, census, check, export_to, ptec, refused, run_on_stock_runtime

BATCH, LENGTH = Dim("batch", max=4), Dim("length", max=16)


def test_a_convolutional_net_stays_delegated_at_any_size():
    net = nn.Sequential(nn.Conv2d(3, 4, 3, 2, 1), nn.ReLU(), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    shapes = ({0: BATCH, 2: Dim("h", min=8, max=32), 3: Dim("w", min=8, max=32)},)
    more = [torch.randn(1, 3, 8, 32), torch.randn(4, 3, 31, 9)]
    check(net, torch.randn(2, 3, 16, 12), more=more, dynamic_shapes=shapes, delegated=True)


def test_attention_with_two_symbols_does_its_arithmetic_in_the_delegate(tmp_path):
    def block(x, norm, qkv):
        q, k, v = qkv(norm(x)).unflatten(-1, (3, 2, 4)).permute(2, 0, 3, 1, 4)
        return F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2) + x

    net, x = Fn(block, norm=nn.LayerNorm(8), qkv=nn.Linear(8, 24)), torch.randn(2, 5, 8)
    shapes = ({0: BATCH, 1: LENGTH},)
    check(net, x, more=[torch.randn(1, 1, 8), torch.randn(4, 16, 8)], dynamic_shapes=shapes)
    ptec("compile", export_to(tmp_path / "m.pt2", net, x, dynamic_shapes=shapes))
    assert set(census(tmp_path / "m.pte").kernels) <= {"aten::sym_size", "executorch_prim::et_view"}


def test_expressions_over_sizes():
    def body(x, y):
        n = x.shape[0]
        return torch.cat([x, y])[n // 2 :] * n**-0.5, x[: n % 3 + 1], torch.arange(2 * n + 1) * n, n + y.shape[0]

    def inputs(n):
        return torch.randn(n), torch.randn(2 * n + 1)

    n = Dim.AUTO
    check(body, *inputs(8), more=[inputs(7), inputs(11)], dynamic_shapes=({0: n}, {0: n}), flags=["--bound", "30"])


def test_a_size_that_only_a_derived_axis_gives():
    half = Dim("half", min=2, max=8)
    shapes = ({0: 2 * half},)
    check(lambda x: x.view(2, -1).cumsum(1), torch.randn(6), more=[torch.randn(16)], dynamic_shapes=shapes)


def test_a_size_from_item():
    def body(x, count):
        n = count.item()
        torch._check(n >= 0)
        torch._check(n <= 6)
        return x[:n] * 2, x.sum() * x[0].item()

    x = torch.randn(6)
    check(body, x, torch.tensor(3), more=[(x, torch.tensor(n)) for n in (6, 0, 1)])


class Doubled(nn.Module):
    def forward(self, tokens, other):
        return tokens * 2 + other


def unbounded(tmp_path):
    shapes = ({1: Dim.AUTO}, {1: Dim.AUTO})
    return export_to(tmp_path / "m.pt2", Doubled(), torch.ones(2, 5), torch.ones(2, 5), dynamic_shapes=shapes)


def test_a_missing_bound_shows_the_flag_that_then_works(tmp_path):
    model = unbounded(tmp_path)
    done = ptec("compile", model)
    assert done.returncode == 1
    assert "--bound tokens:1=N" in done.stderr
    assert ptec("compile", model, "--bound", "tokens:1=9").returncode == 0
    x = torch.randn(2, 9)
    assert torch.equal(run_on_stock_runtime(tmp_path / "m.pte", [[x, x]])[0][0], x * 2 + x)


def test_shape_fixes_every_input_that_shares_the_symbol(tmp_path):
    assert ptec("compile", unbounded(tmp_path), "--shape", "tokens=2x7").returncode == 0
    x = torch.randn(2, 7)
    assert torch.equal(run_on_stock_runtime(tmp_path / "m.pte", [[x, x]])[0][0], x * 2 + x)
    with pytest.raises(AssertionError, match="the stock runtime"):
        run_on_stock_runtime(tmp_path / "m.pte", [[x[:, :3], x[:, :3]]])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "tokens=3,7"], "axis 0 must be 2"),
        (["--shape", "2,7"], "needs the name of an input"),
        (["--bound", "token:1=7"], "no input called token"),
        (["--bound", "tokens:0=7"], "takes no bound"),
        (["--bound", "tokens:foo=7"], "names no axis"),
        (["--bound", "tokens:1=0"], "cannot be bounded by 0"),
        (["--bound", "s999=7"], "no size called s999"),
    ],
)
def test_flags_that_do_not_fit_are_refused(tmp_path, flags, message):
    done = ptec("compile", unbounded(tmp_path), *flags)
    assert done.returncode == 1
    assert message in done.stderr


def test_run_names_the_input_the_axis_and_both_sizes(tmp_path):
    np.savez(tmp_path / "in.npz", np.ones((2, 4), np.float32), np.ones((2, 6), np.float32))
    done = ptec("run", unbounded(tmp_path), tmp_path / "in.npz")
    assert done.returncode == 1
    assert "axis 1 of input other has size 6, but the model takes 4" in done.stderr


def test_a_size_from_float_arithmetic_is_exact_or_refused():
    x, shapes = torch.randn(6), ({0: Dim.AUTO},)
    more = [torch.randn(n) for n in (5, 10, 16)]
    check(lambda x: x[: torch.sym_int(x.shape[0] * 0.75)], x, more=more, dynamic_shapes=shapes, flags=["--bound", "16"])
    inexact = Fn(lambda x: x[: torch.sym_int(x.shape[0] / 49 * 49)])
    refused(inexact, x, dynamic_shapes=shapes, flags=["--bound", "16"], match="no exact integer form")
