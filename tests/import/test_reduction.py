"""Reductions, running totals, sorting and searching."""

from math import inf, nan

import pytest
import torch
from torch import linalg
from torch.export import Dim

from harness import check, refused


def exact(x, dim=-1):
    names = "sum prod amax amin max min argmax argmin any all count_nonzero cumsum cumprod cummax cummin"
    return [tuple(y) if isinstance(y := getattr(x, name)(dim), tuple) else y for name in names.split()]


def ordered(x, dim=-1):
    return *x.sort(dim=dim, stable=True), x.argsort(dim=dim, descending=True, stable=True), *x.median(dim), x.median()


def statistics(x, dim=-1):
    return [
        *torch.var_mean(x, dim, correction=0),
        x.std(dim, keepdim=True),
        x.logsumexp(dim),
        x.logcumsumexp(dim),
        x.nansum(dim),
        x.nanmean(),
        *(linalg.vector_norm(x, order, dim) for order in (0, 1, 2, 3, inf, -inf)),
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.uint8, torch.int32, torch.int64], ids=str)
def test_with_ties(dtype):
    x = torch.randint(0, 4, (3, 40)).to(dtype)
    check(lambda x: (exact(x, 0), ordered(x), x[:, :9].mode(1)[0], *x.aminmax(), x.argmax(), x.diff(2), x.trace()), x)


def test_bools():
    def model(x):
        return x.any(), x.all(0), x.any(()), x.sum(1), *x.max(1), x.amin(0), x.cumsum(1), x.diff(), *x.sort(stable=True)

    check(model, torch.rand(3, 5) > 0.5)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16], ids=str)
def test_statistics(dtype):
    check(lambda x: (statistics(x, 1), x.var((0, 2)), x.norm()), torch.randn(2, 5, 3).to(dtype))


def test_sums_keep_every_digit():
    x = torch.tensor([[2**40 + 1, 3], [5, 2**30 + 1]])
    check(lambda x: (x.sum(0), x.sum(1), x.sum(), x[1].int().sum(dtype=torch.int32), x.double().sum(1).long()), x)


def test_long_sums_stay_accurate():
    check(lambda x: (x.sum(), x.mean()), torch.full((1000, 1000), 0.1))


def test_rank_0():
    check(lambda x: (exact(x), ordered(x), statistics(x), *x.topk(1), *x.mode()), torch.tensor(1.5))


def test_empty_axes():
    def model(x):
        return x.sum(1), x.prod(1), x.mean(1), x.any(1), x.all(1), x.logsumexp(1), x.cumsum(1), *x.sort(), x.amax(0)

    check(model, torch.zeros(2, 0))


def test_nan_and_infinities():
    def model(x):
        return exact(x), ordered(x), statistics(x)[2:], x.nanmedian(1)[0], x.quantile(0.25, 1), x.nanquantile(0.25, 1)

    x = torch.tensor([[1, nan, 3, nan, 0], [-inf, 2, 1, 5, 4], [3, 1, 2, inf, 0]])
    # XNNPACK's maximum and minimum need not keep a NaN.
    check(model, x, routes=("portable", "engine"))


def test_dynamic_sizes():
    def model(x):
        return exact(x), ordered(x), statistics(x), x.diff(), torch.trapezoid(x), torch.searchsorted(x.sort()[0], x)

    sizes = [{0: Dim("rows", max=5), 1: Dim("columns", min=3, max=20)}]
    check(model, torch.randn(3, 6), more=[torch.randn(2, 20), torch.randn(5, 3)], dynamic_shapes=sizes)


@pytest.mark.parametrize("decompose", [False, True])
def test_arguments(decompose):
    def model(x, q):
        return [
            *x.topk(2, 0, largest=False),
            *x.kthvalue(2, 1, keepdim=True),
            *(x.quantile(q, 1, interpolation=way) for way in ("linear", "lower", "higher", "nearest", "midpoint")),
            *(linalg.matrix_norm(x, order) for order in ("fro", 1, -inf)),
            x.sum_to_size(1, 5),
            x.diff(dim=0, prepend=x, append=x),
            torch.cumulative_trapezoid(x, x[0]),
            torch.bucketize(x, q, right=True, out_int32=True),
            x.histc(4),
            x.histc(3, -1, 1),
        ]

    check(model, torch.randn(4, 5), torch.tensor([0.1, 0.4, 1]), decompose=decompose)


def test_unique():
    def model(x):
        options = {"return_inverse": True, "return_counts": True}
        return x.unique(), x.unique(**options), x.unique(dim=0, **options), x.unique_consecutive(**options)

    check(model, torch.randint(0, 2, (9, 2)), more=[torch.randint(0, 9, (9, 2))])


def test_bincount():
    x = torch.tensor([1, 4, 1, 0])
    check(lambda x, w: x.bincount(w, minlength=3), x, torch.rand(4), flags=["--bound", "u0=10"])


def test_the_spectral_norm_is_refused():
    refused(lambda x: linalg.matrix_norm(x, 2), torch.randn(3, 3), match="needs singular values")
