"""The stock runtime, from Python."""

import os
from importlib import metadata
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.testing import assert_close

import ptec
from harness import Fn


@pytest.fixture(autouse=True)
def no_python_is_named(monkeypatch):
    monkeypatch.delenv("PTEC_PYTHON", raising=False)
    monkeypatch.setenv("VIRTUAL_ENV", os.devnull)


def test_a_model_is_called_as_on_the_engine(tmp_path, monkeypatch):
    module = Fn(lambda x, gain, total: {"total": total.add_(x.mul_(gain)) * 1}, total=torch.ones(3))
    monkeypatch.chdir(tmp_path)
    ptec.compile(module, "m.pte", example_inputs=(torch.ones(3), 2.0))
    model = ptec.load("m.pte", on="executorch", threads=1)
    assert (model.ran_on.release, model.ran_on.weight_cache) == (metadata.version("executorch"), True)
    x = torch.ones(3)
    assert_close(
        [model(x), model(x), x], [{"total": torch.full((3,), n)} for n in (3.0, 7.0)] + [torch.full((3,), 4.0)]
    )
    with pytest.raises(ptec.Error, match=r"is f32\[4\], but the program takes f32\[3\]"):
        model(torch.ones(4))
    monkeypatch.chdir(Path.home())
    assert_close(model.instance()(torch.ones(3))["total"], torch.full((3,), 3.0))


def test_verify_and_bench_say_what_ran(tmp_path):
    x = torch.randn(2, 8)
    exported, pte = torch.export.export(nn.Linear(8, 8), (x,)), tmp_path / "m.pte"
    assert ptec.compile(exported, pte, verify=True).methods[0].verification.ran_on.name == "ptec"
    result = ptec.verify(exported, pte, [x], on="executorch")
    assert (result.passed, result.ran_on.name, result.weights) == (True, "executorch", "equal")
    timing = ptec.bench(pte, seconds=0, on="executorch")
    assert timing.median_ms > 0 and "ran on    ExecuTorch" in repr(timing)
    with pytest.raises(ptec.Error, match="runs only a program"):
        ptec.load(exported, on="executorch")
    with pytest.raises(ptec.Error, match="no runtime called phone"):
        ptec.load(pte, on="phone")
