"""A Python integer that was exported as dynamic, which a program takes as a tensor."""

import numpy as np
import pytest
import torch
from torch.export import Dim

from harness import check_export, export_to, ptec
from stock import RUNTIMES, CallError

X = torch.randn(20)


def check_integers(folder, body, numbers, shapes=(None, Dim.DYNAMIC), flags=()):
    pt2 = export_to(folder / "m.pt2", body, X, numbers[0], dynamic_shapes=shapes)
    expected = [[torch.as_tensor(y) for y in body(X, n)] for n in numbers]
    check_export(pt2, [[X, torch.tensor(n)] for n in numbers], expected, flags)
    return pt2


def refusal(model, number):
    np.savez(model.with_suffix(".npz"), X, number)
    done = ptec("run", model, model.with_suffix(".npz"))
    assert done.returncode == 1
    return done.stderr


def test_as_a_number_a_position_a_size_and_an_output(tmp_path):
    pt2 = check_integers(tmp_path, lambda x, n: (x[:n] * n, x[n], x[torch.arange(2) + n - 2], n + 1), [5, 19, 2])
    # The example has it too.
    assert ptec("verify", pt2, tmp_path / "xnnpack.pte").returncode == 0
    assert "i64[] 6" in ptec("run", pt2).stdout


def test_its_guards_and_range_are_checked(tmp_path):
    pt2 = check_integers(tmp_path, lambda x, n: (x[:n] + 1 if n % 2 else x,), [5, 7])
    pte = tmp_path / "xnnpack.pte"
    for model in (pt2, pte):
        assert "% 2" in refusal(model, 6)
        assert "20" in refusal(model, 21)
    for number in (6, 21, -1):
        with pytest.raises(CallError):
            RUNTIMES[-1].run(pte, [[X, torch.tensor(number)]])


def test_one_that_is_a_size_needs_a_bound(tmp_path):
    pt2 = check_integers(tmp_path, lambda x, n: (x.repeat(n),), [3, 8], flags=["--bound", "inputs_1=8"])
    assert "input inputs_1 must be from" in refusal(tmp_path / "portable.pte", 9)
    assert "add --bound" in ptec("compile", pt2).stderr


def test_one_that_must_be_the_size_of_another_input(tmp_path):
    shapes = ({0: Dim.DYNAMIC}, Dim.DYNAMIC)
    pt2 = check_integers(tmp_path, lambda x, n: (x + torch.arange(n),), [20], shapes, ["--bound", "32"])
    assert "inputs_1" in refusal(tmp_path / "xnnpack.pte", 19)
    assert "inputs_1" in refusal(pt2, 19)
