"""However arrays are saved, every sample is read, or the user is told."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from transformers import BatchEncoding

from harness import export_to, ptec
from sample_files import outputs_of, refusal


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)

    def forward(self, x, y):
        return self.layer(x) - y, x.clone(), y.clone()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    return export_to(tmp_path_factory.mktemp("pair") / "m.pt2", Pair(), torch.randn(2, 4), torch.randn(2, 4))


X, Y = torch.randn(2, 3, 2, 4, generator=torch.Generator().manual_seed(0))
CALLS = list(zip(X, Y, strict=True))


def appended(save):
    def write(path):
        with path.open("wb") as file:
            for call in CALLS:
                save(file, *call)

    return write


def calibrating(model, path):
    return "compile", model, "-o", path.parent / "m.pte", "--quantize", "int8", "--calibrate", path


SAVERS = {
    "stacked.npz": lambda path: np.savez(path, y=Y, x=X),
    "rows.npz": lambda path: np.savez(path, X.flatten(0, 1), Y.flatten(0, 1)),
    "appended.npy": appended(lambda file, x, y: (np.save(file, x), np.save(file, y))),
    "tuple.pt": lambda path: torch.save((X, Y), path),
    "dict.PT": lambda path: torch.save({"y": nn.Parameter(Y), "x": X}, path),
    "encoding.pt": lambda path: torch.save(BatchEncoding({"y": Y, "x": X}), path),
    "tuples.pth": lambda path: torch.save(CALLS, path),
    "dicts.pt": lambda path: torch.save([{"y": y, "x": x} for x, y in CALLS], path),
}


@pytest.mark.parametrize("name", SAVERS)
def test_several_calls_in_one_file(pair, tmp_path, name):
    SAVERS[name](tmp_path / name)
    calls, done = outputs_of(pair, tmp_path)
    assert np.array_equal([call[1:] for call in calls], CALLS)
    assert f"call 2  of {tmp_path / name}[2]" in done.stdout


def test_a_folder_is_read_to_the_bottom_and_the_rest_is_named(pair, tmp_path):
    (tmp_path / "cats/old").mkdir(parents=True)
    (tmp_path / "cats/old/up").symlink_to(tmp_path)
    names = ["a.NPZ", "cats/old/b.npz", "cats/c.Npz"]
    for name, call in zip(names, CALLS, strict=True):
        with (tmp_path / name).open("wb") as file:
            np.savez(file, *call)
    (tmp_path / "cats/d.webp").touch()
    done = ptec("run", pair, tmp_path, "--json", "--quiet")
    assert sorted(json.loads(done.stdout)["inputs"]) == sorted(str(tmp_path / name) for name in names)
    assert "warning: " in done.stderr and "1 file is left out" in done.stderr and "cats/d.webp" in done.stderr
    assert "also an input" in refusal(*calibrating(pair, tmp_path), "--save-statistics", tmp_path / names[1])


def test_calibration_sees_the_rows_that_fill_no_batch(pair, tmp_path):
    x, y = X.flatten(0, 1)[:5].clone(), Y.flatten(0, 1)[:5]
    np.savez(path := tmp_path / "a.npz", x, y)
    assert "last row" in ptec(*calibrating(pair, path)).stderr
    x[4] = np.nan
    np.savez(path, x, y)
    assert "a.npz[2]: input x holds a NaN" in refusal(*calibrating(pair, path))


def with_stray_bytes(path):
    SAVERS["appended.npy"](path)
    path.write_bytes(path.read_bytes() + bytes(9))


def in_a_loop(path):
    items = []
    items.append(items)
    torch.save(items, path)


@pytest.mark.parametrize(
    ("name", "save", "words"),
    [
        ("a.npz", lambda path: np.savez(path, X[:0], Y[:0]), "it is empty"),
        ("a.npz", lambda path: np.savez(path, X[0, :0], Y[0, :0]), "it is empty"),
        ("a.npz", lambda path: np.savez(path, X * 0 + 0, Y * 0 + 0), "nothing but zeros"),
        ("a.pt", lambda path: torch.save([CALLS[0]] * 3, path), "all 3 samples are alike"),
        ("a.npz", appended(np.savez), "several archives"),
        ("a.pt", appended(lambda file, *call: torch.save(call, file)), "several archives"),
        ("a.npy", with_stray_bytes, "9 stray bytes"),
        ("a.pt", lambda path: torch.save((X, "cat"), path), "other than tensors"),
        ("a.pt", in_a_loop, "past the limit"),
        ("a.pt", lambda path: torch.save(X, path, _use_new_zipfile_serialization=False), "before PyTorch 1.6"),
        ("a.txt", lambda path: path.touch(), "holds no samples"),
    ],
)
def test_useless_samples_are_refused(pair, tmp_path, name, save, words):
    (folder := tmp_path / "samples").mkdir()
    save(folder / name)
    message = refusal(*calibrating(pair, folder))
    assert name in message and words in message
