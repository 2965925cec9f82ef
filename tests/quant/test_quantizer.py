"""ptec's own quantizer, judged by the stock runtime against float PyTorch."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim

from harness import ROOT, Fn, ptec
from quantizing import Subject


@pytest.fixture
def images(tmp_path):
    def body(x, stem, depthwise, left, right, up, line, head):
        y = F.max_pool2d(stem(x).relu(), 2)
        y = y + F.hardswish(depthwise(y)) * y.mean((2, 3), keepdim=True).sigmoid()
        y = up(torch.cat([left(y), right(y).relu()], 1))
        return head(line(F.interpolate(y, (5, 5), mode="bilinear").flatten(2)).mean(2))

    stem = nn.Sequential(nn.Conv2d(3, 32, 3), nn.ReLU(), nn.Conv2d(32, 64, 3))
    stem[0].weight.data[5] *= 1e-12  # A channel that is all bias.
    parts = {"stem": stem, "depthwise": nn.Conv2d(64, 64, 5, padding=2, groups=64), "left": nn.Conv2d(64, 32, 1)}
    parts |= {"right": nn.Conv2d(64, 32, 3, padding=1, groups=2), "up": nn.ConvTranspose2d(64, 32, 2, 2)}
    net = Fn(body, **parts, line=nn.Conv1d(32, 64, 3), head=nn.Linear(64, 100))
    return Subject(net, list(torch.randn(4, 2, 3, 16, 16)), tmp_path).save()


@pytest.fixture
def text(tmp_path):
    layers = {"table": nn.Embedding(500, 128), "norm": nn.LayerNorm(128), "up": nn.Linear(128, 320)}
    layers |= {"act": nn.GELU(), "down": nn.Linear(320, 128)}
    net = nn.Sequential()
    for name, layer in layers.items():
        net.add_module(name, layer)
    # Tokens that vary in few ways, and one channel far larger than the rest, as in trained transformers.
    net.table.weight.data = torch.randn(500, 16) @ torch.randn(16, 128)
    net.norm.weight.data[7], net.up.weight.data[:, 7] = 40, net.up.weight.data[:, 7] / 40
    samples = [torch.randint(500, (1, length)) for length in (40, 64, 50)]
    return Subject(net, samples, tmp_path).save(dynamic_shapes=({1: Dim("length", max=64)},))


def float_size(subject):
    return sum(weight.nbytes for weight in subject.net.parameters())


@pytest.mark.parametrize("ranges", ["min-max", "percentile", "least-error"])
def test_a_convolutional_net_in_int8(images, ranges):
    assert images.quantize("int8", "--ranges", ranges) > 35
    assert images.size < 0.4 * float_size(images)
    assert images.precisions()["depthwise"] == "8-bit weights, calibrated int8 activations"


@pytest.mark.parametrize(
    ("scheme", "floor", "share"),
    [
        ("int8", 33, 0.3),
        ("int8-dynamic", 33, 0.3),
        ("int8-weights", 36, 0.3),
        ("8da4w", 17, 0.18),
        ("int4-weights", 17, 0.18),
    ],
)
def test_each_scheme_on_tables_and_linear_layers(text, scheme, floor, share):
    assert text.quantize(scheme) > floor
    assert text.size < share * float_size(text)


@pytest.mark.parametrize(("scheme", "technique"), [("int8", "smoothing"), ("int4-weights", "error-compensation")])
def test_a_technique_earns_its_place(text, scheme, technique):
    flags = scheme, "--keep-float", "table"
    assert text.quantize(*flags) > text.quantize(*flags, "--without", technique) + 3


def test_bias_correction_cancels_a_mean_error(tmp_path):
    subject = Subject(nn.Linear(256, 64), list(torch.randn(4, 8, 256) / 10 + 1), tmp_path).save()
    assert subject.quantize("int8-weights") > subject.quantize("int8-weights", "--without", "bias-correction") + 10


def test_what_cannot_be_quantized_is_reported_with_the_reason(images):
    images.quantize("int8-weights")
    reasons = {layer["module"]: layer["reason"] for layer in images.report["layers"] if layer["precision"] == "float"}
    assert "no convolution of floats with quantized weights" in reasons["stem.0"]
    assert "head" not in reasons


def test_layers_by_pattern(text):
    text.quantize("8da4w", "--group-size", "64", "--keep-float", "u*", "--layer", "table=int8")
    down = "4-bit weights in groups of 64, dynamic int8 activations"
    assert text.precisions() == {"table": "8-bit weights, float activations", "up": "float", "down": down}
    assert "no layer with weights matches dwon" in text.compile("int8", "--keep-float", "dwon").stderr


def test_min_snr_raises_only_what_it_must(text):
    target = text.quantize("8da4w") + 2
    assert text.quantize("8da4w", "--min-snr", target) > target - 0.5
    assert 0 < sum(precision.startswith("4-bit") for precision in text.precisions().values()) < 3


def test_saved_statistics_give_the_same_program_and_fit_one_model_only(images):
    saved, program = images.folder / "m.stats", images.folder / "m.pte"
    images.quantize("int8", "--save-statistics", saved)
    first = program.read_bytes()
    assert images.compile("int8", "--statistics", saved).stderr == ""
    assert program.read_bytes() == first
    other = ptec(
        "compile", ROOT / "examples/digits/model.pt2", "-o", program, "--quantize", "int8", "--statistics", saved
    )
    assert "recorded on another model" in other.stderr
    saved.write_bytes(saved.read_bytes()[:-20])
    assert "m.stats: it is damaged" in images.compile("int8", "--statistics", saved).stderr


def test_warnings_for_no_samples_and_for_a_useless_result(tmp_path):
    net = Fn(lambda x, layer: (layer(x) * 1000).sin(), layer=nn.Linear(64, 64))
    done = Subject(net, [torch.randn(4, 64)], tmp_path).save().compile("int4-weights", "--min-snr", "-100")
    assert done.returncode == 0
    assert "one example input" in done.stderr
    assert "likely useless" in done.stderr
    assert "worst layers: layer" in done.stdout


@pytest.mark.parametrize(
    ("sample", "message"),
    [
        (np.ones((2, 3, 16, 15), np.float32), "axis 3 of input inputs_0 has size 15"),
        (np.ones((2, 3, 16, 16), np.uint8), "input inputs_0 is u8"),
        (np.full((2, 3, 16, 16), np.nan, np.float32), "input inputs_0 holds a NaN"),
    ],
)
def test_a_bad_sample_is_refused_by_file_and_input(images, sample, message):
    np.savez(images.folder / "samples/bad.npz", sample)
    done = images.compile("int8", "--calibrate", images.folder / "samples")
    assert done.returncode == 1
    assert f"bad.npz: {message}" in done.stderr
    assert not (images.folder / "m.pte").exists()


def test_a_relu_after_a_max_pool(tmp_path):
    layers = nn.Conv2d(1, 6, 3), nn.MaxPool2d(2), nn.ReLU(), nn.Conv2d(6, 8, 3), nn.MaxPool2d(2), nn.ReLU6()
    net = nn.Sequential(*layers, nn.Flatten(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 10))
    subject = Subject(net, list(torch.randn(4, 4, 1, 14, 14)), tmp_path).save()
    assert subject.quantize("int8") > 30
    assert subject.quantize("int8-static") > 30
    assert subject.precisions()["9"] == "8-bit weights, calibrated int8 activations"


def test_a_shared_weight_is_rounded_once(tmp_path):
    def body(x, w, biases):
        for bias in biases:
            x = F.linear(x, w, bias).tanh()
        return x

    net = Fn(body, w=torch.randn(256, 256) / 16, biases=torch.randn(6, 256))
    subject = Subject(net, list(torch.randn(2, 4, 256)), tmp_path).save()
    assert subject.quantize("int8") > 30
    assert subject.size < 0.35 * net.w.nbytes
    assert {op["op"] for op in subject.report["float_ops"]} == {"aten.tanh.default"}


def test_a_mask_in_the_output_does_not_hide_the_noise(tmp_path):
    net = Fn(lambda x, layer, mask: layer(x) + mask, layer=nn.Linear(64, 8), mask=torch.eye(8)[:4] * -1e9)
    assert Subject(net, [torch.randn(4, 64)], tmp_path).save().compile("8da4w").returncode == 0
    assert json.loads((tmp_path / "report.json").read_text())["methods"][0]["quantization"]["outputs"][0]["snr_db"] < 80


def test_half_weights_are_refused_with_the_remedy(text):
    assert "use --dtype f32" in text.compile("int8", "--dtype", "f16").stderr


def test_a_convolution_that_is_clamped_and_then_flattened_stays_in_integers(tmp_path):
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 4))
    assert Subject(net, list(torch.randn(4, 1, 3, 8, 8)), tmp_path).save().quantize("int8") > 25
