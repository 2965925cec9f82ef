"""Small files that ask for more than any model does. Each is refused within a modest heap."""

import json
import resource
import zipfile

import pytest
import torch

from harness import export_to, ptec

HUGE = 1 << 40


def rewritten(path, change, ending="models/model.json"):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, change(data) if name.endswith(ending) else data)
    return path


def refusal(path):
    heap = lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
    done = ptec("compile", path, preexec_fn=heap)
    assert done.returncode == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("model", "what"),
    [
        (lambda x: x.sum() + torch.tril_indices(77, 3), "numbers in a table"),
        (lambda x: x.sum() + torch.kaiser_window(77), "numbers in a table"),
        (lambda x: torch.fft.rfft(x, n=77).real, "numbers in a table"),
        (lambda x: torch.diff(x, n=77), "pieces from one op"),
        (lambda x: x.expand(77, 1, 200, 2).expand(77, 77, 200, 2) * 2, "too large for 64 bits"),
        (lambda x: x.expand(77, 1000, 200, 2) * 2, "elements in a tensor"),
        (lambda x: torch.max_pool1d(x[None].mT, 1, 77), "stride, dilation or padding is out of range"),
    ],
)
def test_a_huge_argument(tmp_path, model, what):
    path = export_to(tmp_path / "m.pt2", model, torch.ones(200, 2))
    assert what in refusal(
        rewritten(path, lambda text: text.replace(b" 77", f" {HUGE}".encode()).replace(b"[77", f"[{HUGE}".encode()))
    )


def test_too_many_axes(tmp_path):
    def change(text):
        model = json.loads(text)
        for meta in model["graph_module"]["graph"]["tensor_values"].values():
            meta["sizes"] = meta["strides"] = [{"as_int": 1}] * 65
        return json.dumps(model)

    path = export_to(tmp_path / "m.pt2", torch.sin, torch.ones(1))
    assert "65 axes in a tensor, and the limit is 64" in refusal(rewritten(path, change))


def test_deep_json(tmp_path):
    path = export_to(tmp_path / "m.pt2", torch.sin, torch.ones(1))
    assert "JSON" in refusal(rewritten(path, lambda _: "[" * 100_000 + "]" * 100_000))


def test_an_archive_that_claims_to_unpack_to_gigabytes(tmp_path):
    path = export_to(tmp_path / "m.pt2", torch.sin, torch.ones(1))
    with zipfile.ZipFile(path, "a") as archive:
        for k in range(3):
            archive.writestr(f"m/extra/{k}", bytes(1 << 20))
            # The directory is written from these on closing.
            archive.filelist[-1].compress_type, archive.filelist[-1].file_size = zipfile.ZIP_DEFLATED, 10**9
    assert "it would unpack from" in refusal(path)
