import pytest

from random_graphs.judge import judge
from random_graphs.program import Program


@pytest.mark.parametrize("first", range(0, 100, 10))
def test_random_graphs(first):
    outcomes = [judge(Program(seed)) for seed in range(first, first + 10)]
    assert outcomes.count("skipped") <= 5
    assert "quantized" in outcomes


def test_bias_correction_leaves_a_window_in_the_padding_alone():
    assert judge(Program(2099)) == "quantized"
