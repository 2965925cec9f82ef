import pytest

from random_graphs import Program


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_random_graphs(first):
    assert sum(Program(seed).check() for seed in range(first, first + 10)) >= 5
