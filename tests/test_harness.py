"""The judge must be able to say no."""

import pytest
import torch

from harness import mismatch, run_on_stock_runtime

NAN, INF = float("nan"), float("inf")
t = torch.tensor


@pytest.mark.parametrize(
    ("actual", "expected", "fault"),
    [
        (t([1.0]), t(1.0), r"float32[1], not torch.float32[]"),
        (t([1]).int(), t([1]), "int32"),
        (t([2**60 + 1]), t([2**60]), "other values"),
        (t([True]), t([False]), "other values"),
        (t([NAN, 1.0]), t([1.0, 1.0]), "NaNs"),
        (t([-INF]), t([INF]), "infinities"),
        (t([1.001, NAN]), t([1.0, NAN]), "60.0 dB"),
        (t([1.125]).half(), t([1.0]).half(), "under 30"),
        (t([1e-7]), t([0.0]), "dB"),
        (t([2e300], dtype=torch.float64), t([1e300], dtype=torch.float64), "0.0 dB"),
    ],
)
def test_wrong_results_are_caught(actual, expected, fault):
    assert fault in mismatch(actual, expected)


def test_rounding_is_allowed():
    assert mismatch(t([1.00001, NAN, -INF]), t([1.0, NAN, -INF])) is None
    assert mismatch(t([1.01]).half(), t([1.0]).half()) is None
    assert mismatch(torch.empty(0, 2), torch.empty(0, 2)) is None


def test_a_program_that_does_not_load_is_reported(tmp_path):
    (pte := tmp_path / "bad.pte").write_bytes(bytes(100))
    with pytest.raises(AssertionError, match=r"(?s)the stock runtime .* exited.*Error"):
        run_on_stock_runtime(pte, [[]])
