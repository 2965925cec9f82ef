"""Wrong files are named for what they are, and ordinary ones just work."""

import ctypes
import gzip
import json
import os
import pickle
import shutil
import subprocess
import tarfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch

from checkpoints import SIZES
from harness import ROOT, export_to, ptec

DIGITS = ROOT / "examples/digits/model.pt2"
IMAGES = DIGITS.with_name("images.npz")
WEIGHTS = {"weight": torch.ones(2)}


def zipped(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "pt2")


def tarred(path):
    with tarfile.open(path, "w") as archive:
        archive.add(DIGITS, "model.pt2")


def torchscript(path):
    with warnings.catch_warnings(action="ignore"):  # It is deprecated.
        torch.jit.trace(torch.nn.ReLU(), torch.ones(1)).save(path)


# What each is called, and its bytes or what makes it.
WRONG = [
    ("empty", b""),
    ("Git LFS pointer", b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n"),
    ("web page", b"\xef\xbb\xbf" + b"\r\n " * 400 + b"<!DOCTYPE html>"),
    ("web page", b"<head><title>404</title></head>"),
    ("AccessDenied", b'<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>'),
    ("it begins: Entry not found", b"Entry not found"),
    ("UTF-16", "{}".encode("utf-16")),
    ("did not finish", bytes(5000)),
    ("cut short", DIGITS.read_bytes()[:9000]),
    ("unpack it", gzip.compress(b"x")),
    ("unpack it", tarred),
    ("plain text", b"." * 256 + b"mustard"),  # Where a tar file has its magic.
    ("unzip it", lambda path: zipped(path, "model.pt2")),
    ("pickle", pickle.dumps([1])),
    ("GGUF", b"GGUF\3\0\0\0"),
    ("ONNX", b"\x08\x0a\x12\x07pytorch"),
    ("state_dict", lambda path: torch.save(WEIGHTS, path)),
    ("state_dict", lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False)),
    ("TorchScript", torchscript),
    ("AOTInductor", lambda path: zipped(path, "m/archive_format", "m/data/aotinductor/model/model.wrapper.so")),
    ("not a regular file", os.mkfifo),
    ("not a regular file", lambda path: path.symlink_to(os.devnull)),
    ("folder", os.mkdir),
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refusal(*args, **options):
    done = ptec(*args, **options)
    assert (done.returncode, done.stdout, done.stderr.count("error:")) == (1, "", 1), done.stderr
    return done.stderr


@pytest.mark.parametrize(("called", "contents"), WRONG, ids=[called for called, _ in WRONG])
def test_a_wrong_file_is_named_wherever_it_is_given(called, contents):
    def make(path):
        return contents(path) if callable(contents) else path.write_bytes(contents)

    make(Path("wrong"))
    ptec("compile", DIGITS, "-o", "m.pte")
    quantized = ["compile", DIGITS, "-o", "q.pte", "--quantize", "int8"]
    places = [[command] for command in ("compile", "run", "bench", "inspect")]
    places += [["generate", "--tokens", 1], ["verify", DIGITS], ["run", DIGITS], ["inspect", "m.pte", "--weights"]]
    for args in [*places, [*quantized, "--calibrate"], [*quantized, "--statistics"]]:
        message = refusal(*args, "wrong")
        assert called in message and "wrong" in message and "help: " in message, args
    for name in ("config.json", "generation_config.json", "model.safetensors.index.json", "model.safetensors"):
        checkpoint = Path(name[::-1])
        checkpoint.mkdir()
        make(checkpoint / name)
        if name != "config.json":
            (checkpoint / "config.json").write_text(json.dumps(SIZES | {"model_type": "llama"}))
        message = refusal("compile", checkpoint)
        assert called in message and name in message and "help: " in message


def test_our_own_files_in_the_wrong_place():
    ptec("compile", DIGITS, "-o", "m.pte", "--weights", "m.ptd")
    safetensors.torch.save_file(WEIGHTS, "tensors")
    Path("config.json").write_text("{}")
    zipfile.ZipFile(DIGITS).extractall("unzipped")
    assert "it is compiled already" in refusal("compile", "m.pte", "-o", "again.pte")
    assert "is a torch.export archive, not an ExecuTorch program" in refusal("verify", DIGITS, DIGITS)
    assert "give it with --weights" in refusal("run", "m.ptd")
    assert "is a NumPy .npz archive" in refusal("run", IMAGES)
    assert "whole folder" in refusal("compile", "tensors")
    assert "the folder that config.json is in" in refusal("compile", "config.json")
    assert "without unzipping" in refusal("inspect", next(Path("unzipped").iterdir()))


def test_a_convolution_whose_groups_are_text():
    with zipfile.ZipFile(DIGITS) as whole, zipfile.ZipFile("m.pt2", "w") as damaged:
        for name in whole.namelist():
            data = whole.read(name)
            if name.endswith("models/model.json"):
                program = json.loads(data)
                conv = next(node for node in program["graph_module"]["graph"]["nodes"] if "conv" in node["target"])
                conv["inputs"].insert(2, {"name": "groups", "arg": {"as_string": "x"}, "kind": 1})
                data = json.dumps(program)
            damaged.writestr(name, data)
    assert "conv2d" in refusal("inspect", "m.pt2")


@pytest.fixture(scope="module")
def sum_of_two(tmp_path_factory):
    path = tmp_path_factory.mktemp("sum") / "m.pt2"
    return export_to(path, lambda x, n: x + n, torch.ones(2, 3), torch.ones(2, 3, dtype=torch.int64))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_arrays_of_any_order_and_width(sum_of_two, save, order):
    values = np.arange(6).reshape(2, 3) * 50
    for k, dtypes in enumerate(
        [("<f4", "<i8"), (">f4", ">i8"), ("<f8", "<i4"), (">f8", ">i4"), (">f2", ">u2"), ("f4", "u8")]
    ):
        save(f"{k}.npz", *(values.astype(dtype, order=order) for dtype in dtypes))
    calls = json.loads(ptec("run", sum_of_two, *Path().glob("*.npz"), "--json").stdout)["calls"]
    assert [call["outputs"][0]["values"] for call in calls] == [list(range(0, 600, 100))] * 6


@pytest.mark.parametrize(
    ("x", "n", "expected"),
    [
        (1e300, 1, "element 0 is 1e+300, which f32 cannot hold"),
        (1.0, 1.5, "element 0 is 1.5, which i64 cannot hold"),
        (1.0, 2.0**63, "which i64 cannot hold"),
        (1.0, np.nan, "which i64 cannot hold"),
        (1.0, np.uint64(2**63), "which int64 cannot"),
        (np.uint8(1), 1, "is u8, but the model takes f32"),
    ],
)
def test_values_that_do_not_fit_are_refused(sum_of_two, x, n, expected):
    np.savez("in.npz", np.full((2, 3), x), np.full((2, 3), n))
    assert expected in refusal("run", sum_of_two, "in.npz")


@pytest.mark.parametrize("name", ["with  spaces", "naïve 模型", os.fsdecode(b"\xff\xfe"), "a=b,{c}%s'\""])
def test_any_name_will_do(name):
    os.mkdir(name)
    model, inputs = (shutil.copy(file, f"{name}/{name}{file.suffix}") for file in (DIGITS, IMAGES))
    stem = f"{name}/{name}"
    for args in [
        ["compile", model, "--weights", f"{stem}.ptd", "--report", f"{stem}.html"],
        ["run", f"{stem}.pte", inputs, "-o", stem],
        ["inspect", model],
    ]:
        assert "error" not in json.loads(ptec(*args, "--json").stdout)
    assert np.load(f"{stem}/0.npz")["arr_0"].shape == (360, 10)
    assert "<html" in Path(f"{stem}.html").read_text()


def obey_permissions():
    """Root gives up overriding them. For anyone else this fails, and is not needed."""
    drop_from_bounding_set, override, read_and_search = 24, 1, 2
    for capability in (override, read_and_search):
        ctypes.CDLL(None).prctl(drop_from_bounding_set, capability, 0, 0, 0)


def test_permissions():
    plain = {"preexec_fn": obey_permissions}
    os.mkdir("shelf")
    shutil.copy(DIGITS, "shelf/m.pt2")
    os.chmod(shutil.copy(DIGITS, "secret"), 0)
    os.chmod("shelf", 0o555)
    if subprocess.run(["test", "-r", "secret"], **plain).returncode == 0:
        pytest.skip("this user cannot be made to obey permissions")
    assert "cannot open secret: Permission denied" in refusal("inspect", "secret", **plain)
    done = ptec("compile", "shelf/m.pt2", **plain)
    assert "read-only, so m.pte goes in the current one" in done.stderr and "wrote m.pte" in done.stdout
    assert ptec("verify", "shelf/m.pt2", "m.pte", **plain).returncode == 0
    assert "cannot write m.pte: Permission denied" in refusal("compile", "m.pt2", cwd="shelf", **plain)
    assert os.listdir("shelf") == ["m.pt2"]
