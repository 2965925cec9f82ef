"""Matrix products and einsum."""

import pytest
import torch
import torch.nn.functional as F
from torch.export import Dim

from harness import check, refused

both_forms = pytest.mark.parametrize("decompose", [False, True])


def products(m, s, v, b):
    return [
        torch.mv(m, v),
        torch.dot(v, v),
        torch.outer(v, m[:, 0]),
        torch.inner(b, m),
        torch.inner(v[0], m),
        torch.addmv(v[:3], m, v, beta=2, alpha=3),
        torch.addr(s, v, v, beta=0),
        torch.addbmm(s, b.mT, b, alpha=2),
        torch.baddbmm(v, b.mT, b),
        torch.tensordot(b, m, ([2, 1], [1, 0])),
        torch.tensordot(v, m, 0),
        torch.kron(b, m),
        torch.cross(b, b * b, dim=1),
        torch.linalg.multi_dot([v, s, m.t(), m]),
        torch.linalg.matrix_power(s, 5),
        torch.linalg.matrix_power(s, 0),
        torch.linalg.vecdot(b.float(), m.float(), dim=1),
        m[:, :0] @ s[:0],
        m[:0] @ s,
        torch.addmm(v, m[:, :0], s[:0], beta=2),
        m @ b.mT,
        b[:1] @ b.mT,
    ]


@pytest.mark.parametrize(
    ("dtype", "decompose"),
    [
        (torch.float32, False),
        (torch.float32, True),
        (torch.float64, False),
        (torch.bfloat16, False),
        (torch.int32, False),
    ],
)
def test_products(dtype, decompose):
    inputs = [(torch.randn(shape) * 2).to(dtype) for shape in [(3, 4), (4, 4), (4,), (2, 3, 4)]]
    check(products, *inputs, decompose=decompose)


def test_narrow_integers_and_bools():
    a, flags = torch.randint(-128, 128, (24, 8), dtype=torch.int8), torch.rand(5) > 0.5
    check(lambda a, f: (torch._int_mm(a, a[:8]), a @ a.t(), torch.outer(f, f), torch.addr(f, f, ~f)), a, flags)


@both_forms
def test_bilinear(decompose):
    check(torch.nn.Bilinear(3, 4, 5), torch.randn(2, 6, 3), torch.randn(2, 6, 4), decompose=decompose)


def test_einsum():
    def equations(b, m, c):
        return [
            torch.einsum("bij,kj->bki", b, m),
            torch.einsum("...ij,...kj", b, m),
            torch.einsum("bij,bij->", b, b),
            torch.einsum("bij, Aj", b, m),
            torch.einsum("iji->ji", c),
            torch.einsum("iii", c),
            torch.einsum("...j->j", b),
            torch.einsum("bij,ij,ikl->lb", b, m, c),
            torch.einsum("bij,bij->bj", b[:1], b[:, :1]),
            torch.einsum(",ij->ji", m[0, 0], m),
        ]

    check(equations, torch.randn(2, 3, 4), torch.randn(3, 4), torch.randn(3, 3, 3))


def test_dynamic_einsum_is_delegated():
    check(
        lambda q: torch.einsum("bihd,bjhd->bhij", q, q),
        torch.randn(2, 5, 3, 4),
        more=[torch.randn(2, 9, 3, 4)],
        dynamic_shapes=[{1: Dim("n", max=16)}],
        delegated=True,
    )


def test_linear_of_a_vector_weight():
    check(F.linear, torch.randn(2, 3), torch.randn(3))


@pytest.mark.parametrize("function", [torch.inverse, lambda x: torch.linalg.matrix_power(x, -1)])
def test_inverses_are_refused(function):
    refused(function, torch.eye(3), match="inverses")
