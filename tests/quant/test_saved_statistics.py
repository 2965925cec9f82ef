"""A file of statistics finds its values in another form of the graph, and in no other model."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from checkpoints import tiny_checkpoint
from harness import Fn, export_to, ptec
from stored_statistics import with_another_graph_hash


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.stem[1].running_mean.normal_()
        self.twice, self.head, self.activation = nn.Conv2d(16, 16, 3, padding=1), nn.Linear(16, 8), nn.ReLU()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        y = self.stem(x)
        y = y + self.twice(self.activation(self.twice(y)))
        return self.head(y.mean((2, 3)))


def compiled(model: Path, *flags: object, scheme: str = "int8-static", status: int = 0) -> tuple[bytes, str]:
    program = model.with_suffix(".pte")
    done = ptec("compile", model, "-o", program, "--quantize", scheme, *flags)
    assert done.returncode == status, done.stderr
    return b"" if status else program.read_bytes(), done.stderr


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """Has m.pt2, its samples, and m.stats, which is as a later ptec would find it."""
    made = tmp_path_factory.mktemp("statistics")
    export_to(made / "m.pt2", Net(), torch.zeros(1, 3, 8, 8))
    (made / "samples").mkdir()
    for k in range(4):
        np.savez(made / f"samples/{k}.npz", torch.randn(1, 3, 8, 8).numpy())
    compiled(made / "m.pt2", "--calibrate", made / "samples", "--save-statistics", made / "m.stats")
    with_another_graph_hash(made / "m.stats", made / "m.stats")
    return made


def test_entries_are_found_without_the_graph_hash(folder: Path) -> None:
    samples = ("--calibrate", folder / "samples")  # A program notes the cost that was measured on them.
    expected, _ = compiled(folder / "m.pt2", *samples)
    assert compiled(folder / "m.pt2", *samples, "--statistics", folder / "m.stats") == (expected, "")


def test_a_file_from_before_a_pass_serves_after_it(folder: Path, tmp_path: Path) -> None:
    model, early = folder / "m.pt2", tmp_path / "early"
    compiled(model, "--calibrate", folder / "samples", "--save-statistics", early, "--skip-pass", "fold-affine")
    assert early.stat().st_size > (folder / "m.stats").stat().st_size
    outputs = []
    for statistics in (early, folder / "m.stats"):
        assert compiled(model, "--statistics", statistics)[1] == ""
        assert ptec("run", folder / "m.pte", folder / "samples/0.npz", "-o", tmp_path).returncode == 0
        outputs += np.load(tmp_path / "0.npz").values()
    np.testing.assert_allclose(*outputs, atol=1e-4)


def test_a_file_serves_an_export_in_other_ops(folder: Path, tmp_path: Path) -> None:
    model = export_to(tmp_path / "core.pt2", Net(), torch.ones(1, 3, 8, 8), decompose=True)
    assert compiled(model, "--statistics", folder / "m.stats")[1] == ""


def test_a_missing_value_is_refused_where_it_is_needed_or_calibrated(folder: Path, tmp_path: Path) -> None:
    model, flags = folder / "m.pt2", ("--statistics", folder / "m.stats", "--skip-pass", "fold-affine")
    assert "no range for a result of aten.conv2d.default in stem.0" in compiled(model, *flags, status=1)[1]
    assert compiled(model, *flags, "--save-statistics", tmp_path / "again", scheme="int8-dynamic")[1] == ""
    assert "no range" in compiled(model, "--statistics", tmp_path / "again", *flags[2:], status=1)[1]
    assert "calibrated on the samples" in compiled(model, *flags, "--calibrate", folder / "samples")[1]


@pytest.mark.parametrize("change", ["one weight", "activation", "size"])
def test_another_model_is_refused(folder: Path, tmp_path: Path, change: str) -> None:
    net = Net()
    if change == "one weight":
        net.head.weight.data[0, 0] += 1e-6
    if change == "activation":
        net.activation = nn.GELU()
    model = export_to(tmp_path / "m.pt2", net, torch.zeros(1, 3, 8, 12 if change == "size" else 8))
    assert "recorded on another model" in compiled(model, "--statistics", folder / "m.stats", status=1)[1]


def test_a_decoder_keeps_its_statistics_across_contexts_and_logits(tmp_path: Path) -> None:
    model, saved = tmp_path / "llama", tmp_path / "stats"
    tiny_checkpoint(model)
    np.save(tmp_path / "text.npy", np.arange(200) * 37 % 96)
    sizes = ("--chunk", 16, "--context", 32)
    expected = compiled(model, *sizes, "--calibrate", tmp_path / "text.npy", "--save-statistics", saved, scheme="8da4w")
    with_another_graph_hash(saved, saved)
    # A program records its figure, which follows from the samples.
    judged = "--calibrate", tmp_path / "text.npy"
    assert compiled(model, *sizes, "--statistics", saved, *judged, scheme="8da4w") == expected
    assert compiled(model, "--all-logits", "--statistics", saved, scheme="8da4w")[1] == ""


def test_a_model_that_refuses_noise_is_probed_with_its_example(tmp_path: Path) -> None:
    def body(ids: torch.Tensor, words: nn.Module, kinds: nn.Module, head: nn.Module) -> torch.Tensor:
        return head(words(ids[0]) + kinds(ids[1]))

    net = Fn(body, words=nn.Embedding(100, 16), kinds=nn.Embedding(2, 16), head=nn.Linear(16, 8))
    model, saved = export_to(tmp_path / "m.pt2", net, torch.tensor([[5, 99, 40], [0, 1, 1]])), tmp_path / "stats"
    expected, _ = compiled(model, "--save-statistics", saved)
    assert compiled(model, "--statistics", with_another_graph_hash(saved, saved)) == (expected, "")
