"""--max-size spends a program's bytes where they buy the most."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from harness import export_to, ptec, run_on_stock_runtime

WIDTH = 256


class Branches(nn.Module):
    """Four layers of one size, of which one has nearly all the say."""

    def __init__(self):
        super().__init__()
        self.a, self.b, self.loud, self.c = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, x):
        return self.a(x).tanh() + self.b(x).tanh() + 30 * self.loud(x).tanh() + self.c(x).tanh()


@pytest.fixture(scope="module")
def branches(tmp_path_factory):
    torch.manual_seed(0)
    folder, model = tmp_path_factory.mktemp("max_size"), Branches().eval()
    np.save(folder / "samples.npy", torch.randn(16, 4, WIDTH).numpy())
    return export_to(folder / "m.pt2", model, torch.randn(4, WIDTH)), model


def compile_within(branches, output, size, *flags):
    path = branches[0]
    samples = "--calibrate", path.with_name("samples.npy")
    report = "--report", output.with_suffix(".json")
    return ptec("compile", path, "-o", output, "--quantize", "8da4w", *samples, *report, "--max-size", size, *flags)


def raised_layers(output):
    layers = json.loads(output.with_suffix(".json").read_text())["methods"][0]["quantization"]["layers"]
    return [layer["module"] for layer in layers if "raised" in layer["reason"]]


def test_the_layer_that_matters_is_raised_first(branches, tmp_path):
    done = compile_within(branches, output := tmp_path / "m.pte", "200kB")
    assert done.returncode == 0, done.stderr
    assert raised_layers(output) == ["loud"]
    assert "raised 1 layer to make the most of 200" in done.stdout
    x = torch.randn(4, WIDTH)
    exact, (quantized,) = branches[1](x), run_on_stock_runtime(output, [[x]])[0]
    assert (quantized - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize(("text", "limit"), [("165000", 165e3), ("0.25 MB", 25e4), ("400KiB", 409600), ("1g", 1e9)])
def test_the_files_keep_to_the_size(branches, tmp_path, text, limit):
    done = compile_within(branches, output := tmp_path / "m.pte", text, "--weights", tmp_path / "m.ptd")
    assert done.returncode == 0, done.stderr
    size = output.stat().st_size + (tmp_path / "m.ptd").stat().st_size
    assert 0.7 * min(limit, 4 * 4 * WIDTH**2) < size <= limit


def test_several_methods_keep_to_it_together(branches, tmp_path):
    torch.manual_seed(1)
    other = export_to(tmp_path / "other.pt2", Branches().eval(), torch.randn(4, WIDTH))
    methods = f"one={branches[0]}", f"two={other}"
    done = ptec("compile", *methods, "-o", tmp_path / "m.pte", "--quantize", "8da4w", "--max-size", "450kB")
    assert done.returncode == 0, done.stderr
    assert 350_000 < (tmp_path / "m.pte").stat().st_size <= 450_000


@pytest.mark.parametrize(
    ("size", "message"), [("100kB", "takes at least 14"), ("150kB", "takes at least 15"), ("big", "is not a size")]
)
def test_a_size_that_cannot_be_is_refused(branches, tmp_path, size, message):
    done = compile_within(branches, output := tmp_path / "m.pte", size)
    assert (done.returncode, output.exists()) == (1, False)
    assert message in done.stderr
