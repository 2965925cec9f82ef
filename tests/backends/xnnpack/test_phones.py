"""What goes wrong only on the runtimes that phones have: with the weight cache on, on Arm, or in an older release."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from checkpoints import tiny_checkpoint
from harness import Fn, census, check, export_to, mismatch, ptec
from stock import WITH_ARM

on_each_runtime = pytest.mark.parametrize("runtime", WITH_ARM, ids=str)
SOURCES = ["file", "buffer"]


def compiled(folder, net, x, *flags, name="m"):
    model = export_to(folder / f"{name}.pt2", net, x)
    if "--quantize" in flags:
        np.savez(folder / "sample.npz", x.numpy())
        flags = (*flags, "--calibrate", folder / "sample.npz")
    done = ptec("compile", model, *flags)
    assert done.returncode == 0, done.stderr
    return model.with_suffix(".pte")


def assert_close(actual, net, x, floor_db):
    expected = net(x)
    for got, wanted in zip(actual, expected if isinstance(expected, tuple) else [expected], strict=True):
        assert mismatch(got.float(), wanted.detach(), floor_db) is None


CONSTANTS = {
    "operand": lambda x, w: x.sin() * w + 0.5,
    "slopes": lambda x, w: F.prelu(x, w[0]),
    "joined": lambda x, w: torch.cat([x.exp(), w]),
    "left of a product": lambda x, w: w @ x[None].tanh().expand(2, -1, -1),
    "batch of right sides": lambda x, w: x.view(2, 16, 32) @ torch.stack([w, w.T]),
    "ones of a sum": lambda x, w: x.sum(0) + x[:1].expand(3, 32).exp(),
    "filter and operand": lambda x, w: F.linear(x, w) + w,
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("use", CONSTANTS)
def test_constants_outlive_loading(use, dtype):
    net = Fn(CONSTANTS[use], w=torch.randn(32, 32).to(dtype))
    check(net, torch.randn(32, 32).to(dtype), routes=["xnnpack"], delegated=True, runtimes=WITH_ARM)


def test_more_constants_than_a_call_has_arguments(tmp_path):
    def chain(x):
        for k in range(2100):
            x = (x + k / 4096).abs() * (1 - k / 1e7)
        return x

    x = torch.randn(40)
    pte = compiled(tmp_path, Fn(chain), x)
    assert census(pte).delegate_calls == 2
    assert_close(WITH_ARM[0].run(pte, [[x]])[0], chain, x, 80)


def one_filter_twice(kind):
    """A model that packs one filter in two ways, its input, and a scheme."""
    w, square = torch.randn(32, 32) / 6, torch.randn(8, 8, 2, 2) / 6
    if kind == "other scales":
        return Fn(lambda x, w: F.linear(F.linear(x, w).relu() * 3, w), w=w), torch.randn(16, 32), "int8-static"
    if kind == "other scales, convolved":
        return Fn(lambda x, w: F.conv2d(F.conv2d(x, w).relu() * 3, w), w=square), torch.randn(1, 8, 9, 9), "int8"
    if kind == "other biases":
        net = Fn(lambda x, w, a, b: (F.linear(x, w, a), F.linear(x, w, b)), w=w, a=torch.randn(32), b=torch.randn(32))
        return net, torch.randn(16, 32), "int8-dynamic"
    if kind == "other biases, in float":
        return *one_filter_twice("other biases")[:2], None
    up = lambda x, w: (F.conv_transpose2d(x, w), F.conv_transpose2d(x, w, stride=2))
    return Fn(up, w=square), torch.randn(1, 8, 5, 5), None


@on_each_runtime
@pytest.mark.parametrize(
    "kind", ["other scales", "other scales, convolved", "other biases", "other biases, in float", "other strides"]
)
def test_each_packing_of_a_filter_has_its_own_place_in_the_cache(tmp_path, kind, runtime):
    net, x, scheme = one_filter_twice(kind)
    pte = compiled(tmp_path, net, x, *(["--quantize", scheme] if scheme else []))
    for source in SOURCES:
        assert_close(runtime.run(pte, [[x]], source=source)[0], net, x, 25 if scheme else 80)
    assert "compile it again" not in ptec("inspect", pte).stdout


@pytest.mark.parametrize("scheme", ["int8-static", "int8-dynamic", "int8-weights"])
def test_a_filter_is_stored_once_however_often_it_is_used(tmp_path, scheme):
    def unrolled(x, w, biases):
        for bias in (None, *biases):
            x = F.linear(x, w, bias).relu()
        return x

    net, x = Fn(unrolled, w=torch.randn(512, 512) / 23, biases=torch.randn(5, 512)), torch.randn(4, 512)
    pte = compiled(tmp_path, net, x, "--quantize", scheme)
    assert_close(WITH_ARM[0].run(pte, [[x]], source="buffer")[0], net, x, 25)
    assert pte.stat().st_size < 1.2 * 512 * 512


@on_each_runtime
def test_programs_in_one_app_do_not_get_each_others_packed_weights(tmp_path, runtime):
    net, x = nn.Linear(64, 64, bias=False), torch.randn(8, 64)
    forms = [("int8-static", x), ("int8-static", x * 5 + 3), ("int8-dynamic", x), ("int8-weights", x)]
    plain = ["--without", "bias-correction", "--without", "smoothing"]
    programs = [
        compiled(tmp_path, net, sample, "--quantize", scheme, *plain, name=f"m{k}")
        for k, (scheme, sample) in enumerate(forms)
    ]
    results = runtime.session(programs, [(k, "forward", [sample]) for k, (_, sample) in enumerate(forms)])
    for result, (_, sample) in zip(results, forms, strict=True):
        assert_close(result, net, sample, 30)


@on_each_runtime
@pytest.mark.parametrize("scheme", ["int8-dynamic", "8da4w"])
def test_layers_of_several_kinds_quantize_one_input(tmp_path, scheme, runtime):
    def branches(x, pointwise, strided, window, wide, narrow):
        rows = x.permute(0, 2, 3, 1)
        return pointwise(x), strided(x), window(x), wide(rows), narrow(rows)

    convs = {"pointwise": nn.Conv2d(32, 16, 1), "strided": nn.Conv2d(32, 16, 1, 2), "window": nn.Conv2d(32, 16, 3)}
    net = Fn(branches, **convs, wide=nn.Linear(32, 16), narrow=nn.Linear(32, 16))
    # Each pixel has a range of its own.
    x = torch.randn(2, 32, 6, 6) * torch.rand(2, 1, 6, 6) * 4
    pte = compiled(tmp_path, net, x, "--quantize", scheme, "--layer", "wide=int8-dynamic")
    *eight_bits, last = runtime.run(pte, [[x]])[0]
    assert_close(eight_bits, lambda x: net(x)[:-1], x, 30)
    assert_close([last], lambda x: net(x)[-1], x, 18)


def positive(layer):
    nn.init.uniform_(layer.weight, 0, 0.02)
    return layer


LONG_SUMS = {
    "linear": lambda: (positive(nn.Linear(4096, 16)), torch.rand(2, 4096)),
    "convolution": lambda: (positive(nn.Conv2d(512, 8, 3)), torch.rand(1, 512, 4, 4)),
    "transposed": lambda: (positive(nn.ConvTranspose2d(2048, 8, 2, 2)), torch.rand(1, 2048, 2, 2)),
    "depthwise": lambda: (positive(nn.Conv2d(16, 16, 5, groups=16)), torch.rand(1, 16, 8, 8)),
    "product": lambda: (Fn(lambda x: x @ x.mT), torch.rand(2, 3, 4096)),
    "pool": lambda: (nn.AvgPool2d(60, 2), torch.rand(1, 8, 64, 64)),
    "softmax": lambda: (Fn(lambda x: x.softmax(-1) * 1e3), torch.rand(2, 16000) / 8),
    "mean": lambda: (Fn(lambda x: x.mean(-1)), torch.rand(2, 3000)),
}


@on_each_runtime
@pytest.mark.parametrize("kind", LONG_SUMS)
def test_f16_sums_are_as_accurate_on_every_core(tmp_path, kind, runtime):
    net, x = LONG_SUMS[kind]()
    pte = compiled(tmp_path, net, x, "--dtype", "f16", "--require-full")
    assert_close(runtime.run(pte, [[x.half()]])[0], net, x, 65)


@on_each_runtime
def test_f16_weights_in_a_file_of_their_own(tmp_path, runtime):
    net, x, weights = nn.Linear(128, 128), torch.randn(2, 128), tmp_path / "m.ptd"
    pte = compiled(tmp_path, net, x, "--dtype", "f16", "--weights", weights)
    assert pte.stat().st_size < 0.1 * weights.stat().st_size
    assert_close(runtime.run(f"{pte},{weights}", [[x.half()]])[0], net, x, 60)


def test_f16_filters_are_stored_as_f16(tmp_path):
    net = nn.Sequential(nn.Conv2d(64, 64, 3), nn.ConvTranspose2d(64, 64, 3), nn.Flatten(), nn.Linear(1024, 64))
    pte = compiled(tmp_path, net, torch.randn(1, 64, 4, 4), "--dtype", "f16")
    assert pte.stat().st_size < 2.1 * sum(weight.numel() for weight in net.parameters())


@on_each_runtime
@pytest.mark.parametrize(("scheme", "floor_db"), [("int8", 25), ("int8-weights", 30), ("8da4w", 10)])
def test_a_tied_table_and_head_are_stored_once(tmp_path, scheme, floor_db, runtime):
    vocabulary, width = 16384, 64
    model = tiny_checkpoint(tmp_path / "tiny", vocab_size=vocabulary, tie_word_embeddings=True)
    pte = tmp_path / "m.pte"
    assert ptec("compile", tmp_path / "tiny", "--quantize", scheme, "-o", pte).returncode == 0
    assert pte.stat().st_size < 1.4 * vocabulary * width * (0.5625 if scheme == "8da4w" else 1.0625)
    tokens = torch.randint(vocabulary, (1, 9))
    ((logits,),) = runtime.run(pte, [[tokens, torch.tensor([0])]])
    assert mismatch(logits, model(tokens).logits[:, -1], floor_db) is None


def test_f16_programs_are_no_larger_than_f32_ones(tmp_path):
    def unrolled(x, layer):
        for _ in range(6):
            x = layer(x).erf()  # A kernel, so each use of the layer is in another delegate call.
        return x

    net, x = Fn(unrolled, layer=nn.Linear(256, 256)), torch.randn(2, 256)
    pte = compiled(tmp_path, net, x, "--dtype", "f16")
    assert census(pte).delegate_calls == 6
    assert pte.stat().st_size < 1.1 * 4 * 256 * 256
    assert_close(WITH_ARM[0].run(pte, [[x.half()]])[0], net, x, 50)


@on_each_runtime
def test_large_f16_operands_are_stored_as_f16(tmp_path, runtime):
    net, x = Fn(lambda x, positions: x * 2 + positions, positions=torch.randn(256, 256)), torch.randn(256, 256)
    pte = compiled(tmp_path, net, x, "--dtype", "f16")
    assert pte.stat().st_size < 1.1 * 2 * 256 * 256
    assert_close(runtime.run(pte, [[x.half()]])[0], net, x, 60)
