"""Elementwise arithmetic, activations and special functions."""

from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from torch import special

from harness import check

UNARY = """abs absolute neg negative sign sgn floor ceil round trunc fix square sqrt rsqrt reciprocal exp exp2 expm1
log log1p log2 log10 sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh erf sigmoid deg2rad rad2deg
angle nan_to_num isnan isinf isposinf isneginf isfinite isreal signbit logical_not"""
BINARY = """add sub rsub mul div floor_divide remainder fmod fmin fmax eq ne lt le gt ge logical_and logical_or
logical_xor heaviside isclose isin"""
FLOAT_BINARY = "pow float_power atan2 hypot copysign logaddexp logaddexp2 xlogy"
BITWISE = "bitwise_and bitwise_or bitwise_xor gcd lcm"
ACTIVATIONS = """relu relu6 elu celu selu gelu silu mish softplus softsign logsigmoid hardshrink softshrink tanhshrink
hardtanh hardswish hardsigmoid leaky_relu rrelu glu"""
SPECIAL = "erfc erfcx erfinv ndtr log_ndtr ndtri gammaln digamma i0 i0e i1 i1e entr logit expit"
FLOATS = [torch.float32, torch.float64, torch.float16, torch.bfloat16]
INTEGERS = [torch.uint8, torch.int8, torch.int32, torch.int64]


def each(module, names):
    return lambda *inputs: [getattr(module, name)(*inputs) for name in names.split()]


def check_one_by_one(model, *numbers, **options):
    """A call for each number, so that a large result cannot hide the error in a small one."""
    first, *rest = (torch.full((18,), float(number)) for number in numbers)
    check(model, first, more=rest, **options)


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int32], ids=str)
def test_unary(dtype):
    check(each(torch, UNARY), torch.tensor([[-2.5, -1, -0.3, 0], [0.5, 0.9, 1.5, 4]]).to(dtype))


def test_unary_at_the_edges():
    check_one_by_one(each(torch, UNARY), 0, -3, 1e-30, -1e-30, 80, -80, 200, -200, 12345.678, 1e6, inf, -inf)


def test_nan_stays_nan():
    x = torch.full((17,), nan)
    check(each(torch, UNARY), x, routes=("portable", "engine"))
    check(each(torch, "sqrt rsqrt log sin cos tanh sigmoid floor abs"), x, delegated=True)


def test_f16_at_the_edges():
    def model(x):
        return x.sqrt(), x.log(), x.exp() * 1000, F.gelu(x.clamp(min=-100), approximate="tanh")

    first, *rest = (torch.full((18,), x, dtype=torch.float16) for x in (-100, -0.0, inf, -inf))
    check(model, first, more=rest, delegated=True)


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS], ids=str)
def test_binary(dtype):
    names = f"{BINARY} {FLOAT_BINARY if dtype.is_floating_point else BITWISE}"
    check(each(torch, names), torch.tensor([[-7], [0], [2], [12]]).to(dtype), torch.tensor([-3, 2, 8]).to(dtype))


def test_binary_at_the_edges():
    x = torch.tensor([-inf, -2, 0, 1, 3, inf, nan])
    check(each(torch, f"{BINARY} {FLOAT_BINARY}"), x[:, None].clone(), x[:-1].clone())


def test_large_integers_stay_exact():
    names = "add sub mul floor_divide remainder fmod minimum maximum eq lt le gcd"
    x = torch.tensor([2**62 + 1, -(2**60) - 3, 7540113804746346429, 2**53 + 1])
    check(each(torch, names), x, torch.tensor([2**62, 7, 4660046610375530309, 2**53]))


@pytest.mark.parametrize("decompose", [False, True])
def test_arguments(decompose):
    def model(x, y, k):
        return [
            *(x.round(decimals=decimals) for decimals in (-1, 2)),
            *(x.lerp(y, weight) for weight in (0.2, 0.9, y)),
            x.addcmul(y, y, value=2),
            x.addcdiv(y, x, value=-1),
            x.ldexp(k),
            *x.frexp(),
            x.log().nan_to_num(1, 2, 3),
            x.isclose(y, rtol=1, atol=5),
            torch.isin(k, 2, invert=True),
            k.div(-2, rounding_mode="trunc"),
            (k << 3) >> 1,
            2**x,
            x.frac(),
            x.sinc(),
            x.clone().lerp_(y, 0.5).square_(),
            F.celu(x, -2),
            F.softplus(x, 2, 3),
            F.threshold(x, 1, 5),
        ]

    check(model, torch.randn(3, 4) * 10, torch.randn(4), torch.tensor([-3, 0, 2, 5]), decompose=decompose)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_activations(dtype):
    check(each(F, ACTIVATIONS), torch.randn(3, 8).to(dtype) * 3)


def test_activations_at_the_edges():
    check_one_by_one(each(F, ACTIVATIONS), 0, 1e-30, 30, -30, 200, -200, 1e26, -1e26)
    # With AVX-512, XNNPACK's own sigmoid gives NaN for some numbers past 4e26, as docs/usage.md warns.
    check_one_by_one(each(F, ACTIVATIONS), 1e30, -1e30, routes=("engine", "portable"))
    check_one_by_one(each(F, ACTIVATIONS.replace(" silu", "").replace(" glu", "")), 1e30, -1e30, routes=("xnnpack",))


def test_common_activations_are_delegated():
    check(each(F, "celu selu mish softshrink rrelu glu softsign"), torch.randn(3, 8), delegated=True)


def test_safe_softmax_gives_zeros_for_a_hidden_row():
    check(lambda x: torch.ops.aten._safe_softmax(x, -1), torch.tensor([[1, -inf, 2], [-inf, -inf, -inf]]))


def test_special_functions():
    def model(x):
        return each(special, SPECIAL)(x), special.polygamma(2, x), special.zeta(x, 2.5), special.xlog1py(x, x)

    check_one_by_one(model, 0.3, -20.3, -3.6, -1, -0.999, 0, 1e-7, 0.9999, 1, 2.5, 3.6, 7, 49, 51, 80)


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors(shape):
    check(lambda x: (each(torch, UNARY)(x), each(special, SPECIAL)(x)), torch.full(shape, 0.4))
