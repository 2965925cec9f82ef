"""--io rgb, judged by PyTorch on the floats and the stock runtime on the bytes."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn
from torch.export import Dim

from harness import census, export_to, mismatch, ptec, run_on_stock_runtime
from sample_files import IMAGENET, IMAGENET_FLAGS, only_output, outputs_of, photo, photos, refusal, snr
from stock import QNN_LIBS

MEAN, DEVIATION = (torch.tensor(numbers) for numbers in IMAGENET.values())
NPU = ("--backend", "qnn", "--qnn-libs", QNN_LIBS, "--require-full", "--check")


def net():
    """Its wide filter makes most results depend on the padding."""
    return nn.Sequential(nn.Conv2d(3, 8, 7, padding=3), nn.ReLU(), nn.Conv2d(8, 4, 1)).eval()


def scaled(pixels):
    return ((pixels / 255 - MEAN) / DEVIATION).movedim(-1, -3)


def pixels_of(picture):
    return torch.from_numpy(np.array(picture))[None]


def compiled(pt2, *flags):
    done = ptec("compile", pt2, "--io", "rgb", *flags)
    assert done.returncode == 0, done.stderr
    return pt2.with_suffix(".pte"), done


@pytest.mark.parametrize(
    ("flags", "floor_db"),
    [
        (("--require-full",), 80),
        (("--backend", "portable"), 80),
        (("--dtype", "f16"), 50),
        (("--quantize", "int8", "--require-full"), 30),
        ((*NPU, "--quantize", "fp16"), 50),
        ((*NPU, "--quantize", "8a8w"), 25),
        ((*NPU, "--quantize", "16a8w"), 38),
    ],
)
def test_bytes_give_what_floats_did(tmp_path, flags, floor_db):
    model, pictures = net(), photos(tmp_path / "pictures", 8, height=10, width=12)
    pixels = pixels_of(Image.open(pictures / "0.jpg"))
    pt2 = export_to(tmp_path / "m.pt2", model, scaled(pixels).contiguous())
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(IMAGENET))
    pte, done = compiled(pt2, *flags, *(("--calibrate", pictures) if "--quantize" in flags else ()), "--verify")
    assert "u8[1,10,12,3]" in done.stdout and "preprocessor_config.json" in done.stderr
    assert census(pte).delegate_calls == ("portable" not in flags)

    # From here on, the program alone knows the mean.
    (tmp_path / "preprocessor_config.json").unlink()
    expected = model(scaled(pixels)).detach()
    assert not mismatch(run_on_stock_runtime(pte, [[pixels]])[0][0].float(), expected, floor_db)
    libraries = ("--qnn-libs", QNN_LIBS)
    np.save(tmp_path / "floats.npy", scaled(pixels))
    np.save(tmp_path / "bytes.npy", pixels)
    calls, _ = outputs_of(pte, pictures / "0.jpg", tmp_path / "floats.npy", tmp_path / "bytes.npy", *libraries)
    assert np.array_equal(calls, [calls[0]] * 3) and snr(calls[0][0], expected) > floor_db
    done = ptec("verify", pt2, pte, pictures / "1.jpg", tmp_path / "floats.npy", *libraries)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "RGB bytes" in ptec("inspect", pte, *libraries).stdout


def test_the_npus_check_takes_an_example_that_is_no_picture(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", net(), torch.randn(1, 3, 10, 12))
    _, done = compiled(pt2, *NPU, "--mean", 0, "--std", 1, "--json")
    assert json.loads(done.stdout)["methods"][0]["quantization"]["outputs"][0]["snr_db"] > 50


@pytest.mark.parametrize("form", ["varying", "no batch", "channels last", "in memory last", "outputs last"])
def test_forms_of_picture(tmp_path, form):
    layers, pixels = net(), pixels_of(photo(10, 12))
    pixels = pixels[0] if form == "no batch" else pixels
    expected, example = layers(scaled(pixels)).detach(), scaled(pixels).contiguous()
    model, sizes, flags = layers, None, ()
    if form == "varying":
        example, sizes = torch.randn(1, 3, 16, 18), ({2: Dim("h", min=8, max=20), 3: Dim("w", min=8, max=30)},)
    elif form == "channels last":
        example, model = example.movedim(1, 3).contiguous(), net()
        model.forward = lambda x: nn.Sequential.forward(model, x.movedim(3, 1))
        model.load_state_dict(layers.state_dict())
    elif form == "in memory last":
        example = example.contiguous(memory_format=torch.channels_last)
    elif form == "outputs last":
        flags, expected = ("--io", "channels-last"), expected.movedim(1, 3)
    pt2 = export_to(tmp_path / "m.pt2", model, example, dynamic_shapes=sizes)
    pte, _ = compiled(pt2, *IMAGENET_FLAGS, *flags)
    assert not mismatch(run_on_stock_runtime(pte, [[pixels]])[0][0], expected)
    photo(10, 12).save(tmp_path / "a.png")
    assert snr(only_output(pte, tmp_path / "a.png"), expected) > 80
    done = ptec("verify", pt2, pte, "--json")
    assert done.returncode == 0, done.stdout + done.stderr
    assert json.loads(done.stdout)["weights"] == "equal"


def test_what_would_go_wrong_is_said(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", net(), torch.randn(1, 3, 10, 12))
    assert "add --mean and --std" in refusal("compile", pt2, "--io", "rgb")
    pte, _ = compiled(pt2, *IMAGENET_FLAGS)
    np.save(tmp_path / "loud.npy", np.full((1, 3, 10, 12), 200, np.float32))
    assert "clipped to bytes" in ptec("run", pte, tmp_path / "loud.npy").stderr
    pictures = photos(tmp_path / "pictures", 4)
    assert "folded in" in refusal("run", pte, pictures, "--mean", 0.5)

    flags = "--quantize", "int8", "--calibrate", pictures, *IMAGENET_FLAGS
    assert ptec("compile", pt2, "--io", "uint8", *flags).returncode == 0
    assert "as quantized bytes" in refusal("run", pte, pictures)
    grey = export_to(tmp_path / "grey.pt2", nn.Conv2d(1, 2, 3), torch.randn(1, 1, 8, 8))
    assert "none of its inputs is a colour picture" in refusal("compile", grey, "--io", "rgb", *IMAGENET_FLAGS)
