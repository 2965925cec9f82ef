"""Inputs, outputs and state in every form that an export can have them."""

import zipfile

import pytest
import torch
from torch import nn
from torch.export import Dim

from harness import Fn, census, check, export_to, mismatch, ptec, run_on_engine, run_on_stock_runtime


def channels_last(x):
    return x.to(memory_format=torch.channels_last)


def test_nested_and_keyword_inputs_and_outputs():
    def body(pair, times, *, extra):
        return {"sum": pair[0] + pair[1]["b"] * times, "rest": [extra["c"].neg(), None, 7]}

    check(body, (torch.randn(2), {"b": torch.randn(2)}), 3, kwargs={"extra": {"c": torch.randn(())}})


def test_outputs_that_are_inputs_constants_empty_or_repeated():
    def body(x, unused, w):
        y = x + 1
        return x, w, y, y, x[:0], torch.ones(2, 2)

    check(Fn(body, w=torch.randn(3)), torch.randn(4), torch.randn(2), more=[(torch.randn(4), torch.randn(2))])


@pytest.mark.parametrize("decompose", [False, True])
@pytest.mark.parametrize("layout", [torch.clone, channels_last])
@pytest.mark.parametrize("dynamic", [False, True])
def test_mutated_inputs(decompose, layout, dynamic):
    def body(x, count):
        old = x.clone()
        x[:, 1].mul_(count.add_(2))
        return old, x + 1

    def inputs(batch):
        return layout(torch.randn(batch if dynamic else 2, 3, 4, 5)), torch.tensor(batch)

    shapes = ({0: Dim("batch", max=4)}, None) if dynamic else None
    check(body, *inputs(2), more=[inputs(3)], decompose=decompose, dynamic_shapes=shapes)


def test_a_channels_last_input_goes_straight_into_a_convolution(tmp_path):
    net, x = channels_last(nn.Conv2d(3, 4, 3)), channels_last(torch.randn(2, 3, 6, 5))
    check(net, x, delegated=True)
    dump = ptec("compile", export_to(tmp_path / "m.pt2", net, x), "--dump-after", "partition").stderr
    assert dump.count("permute(") == 1


def test_strided_weights_and_inputs():
    storage = torch.randn(40)
    parts = {"a": storage[3:27].view(6, 4).t(), "b": storage[::7].expand(4, 6), "c": torch.randn(4, 12)[:, ::2]}
    check(Fn(lambda x, a, b, c: x * a + b - c, **parts), torch.randn(6, 4).t())


@pytest.mark.parametrize("decompose", [False, True])
def test_buffers_that_swap(decompose):
    def body(x, a, b):
        old = a.clone()
        a.copy_(b)
        b.copy_(old)
        return a * x

    x = torch.randn(3)
    check(Fn(body, a=torch.randn(3), b=torch.randn(3)), x, more=[x, x], decompose=decompose)


def test_a_cache_is_updated_in_place(tmp_path):
    def body(at, rows, cache):
        return cache.index_copy_(1, at, rows).sum(1)

    def step(*at):
        return torch.tensor(at), torch.randn(2, 2, 64)

    net = Fn(body, cache=torch.randn(2, 64, 64))
    check(net, *step(0, 1), more=[step(5, 2), step(1, 63)])
    ptec("compile", export_to(tmp_path / "m.pt2", net, *step(0, 1)))
    found = census(tmp_path / "m.pte")
    assert found.kernels == {"aten::index_put_": 1}
    assert found.arena_bytes < 1.1 * net.cache.nbytes


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_a_model_in_another_float_type(dtype):
    layers = nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.SiLU(), nn.AvgPool2d(2), nn.Flatten(2), nn.LayerNorm(9)
    check(nn.Sequential(*layers, nn.Linear(9, 5), nn.Softmax(1)).to(dtype), torch.randn(2, 3, 8, 8).to(dtype))


def test_a_file_that_was_renamed_and_zipped_again(tmp_path):
    net, x = nn.Linear(40, 30), torch.randn(2, 40)
    with (
        zipfile.ZipFile(export_to(tmp_path / "first.pt2", net, x)) as saved,
        zipfile.ZipFile(tmp_path / "m.pt2", "w", zipfile.ZIP_DEFLATED) as again,
    ):
        for name in reversed(saved.namelist()):
            with again.open(name, "w", force_zip64=True) as entry:
                entry.write(saved.read(name))
    assert ptec("compile", tmp_path / "m.pt2").returncode == 0
    for outputs in (run_on_stock_runtime(tmp_path / "m.pte", [[x]]), run_on_engine(tmp_path / "m.pt2", [[x]])):
        assert mismatch(outputs[0][0], net(x).detach()) is None


def test_a_channels_last_example_whose_batch_has_any_stride():
    picture = torch.randn(6, 5, 3).permute(2, 0, 1)[None]
    assert picture.stride(0) != picture.numel()
    check(lambda x: x.relu() + torch.arange(5), picture)
