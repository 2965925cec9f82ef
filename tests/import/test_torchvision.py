"""torchvision's detection ops, which the stock runtime has no kernels for."""

import json

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim
from torchvision.ops import DeformConv2d, batched_nms, box_iou, deform_conv2d, nms, roi_align

from harness import Fn, census, check, export_to, mismatch, ptec, run_on_engine, run_on_stock_runtime
from npu import check_npu

pytestmark = pytest.mark.filterwarnings("ignore:.*create_unbacked_symint")


def boxes(count, picture=64.0, side=24.0):
    corner = torch.rand(count, 2) * picture
    return torch.cat([corner, corner + 1 + torch.rand(count, 2) * side], 1)


def candidates(count, **sizes):
    return boxes(count, **sizes), torch.rand(count)


def suppress(threshold):
    return lambda boxes, scores: nms(boxes, scores, threshold)


def test_nms_with_ties_chains_and_odd_boxes():
    count = 100
    places, scores = candidates(count)
    # Each overlaps only its neighbours, so whether it is kept depends on all before it.
    chain = torch.arange(count)[:, None] * torch.tensor([2.0, 0, 2, 0]) + torch.tensor([0, 0, 6, 6])
    odd = places.clone()
    odd[::3, 2:] = odd[::3, :2]
    odd[1::7] = odd[1::7].flip(1)
    odd[5, 1] = odd[11, 2] = torch.nan
    unusual = scores.index_put([torch.tensor([3, 9, 20, 21])], torch.tensor([torch.nan, -torch.inf, torch.inf, -1]))
    more = [
        (places, (scores * 4).floor()),
        (places, torch.zeros(count)),
        (places[:1].repeat(count, 1), scores),
        (chain, -torch.arange(count).float()),
        (odd, unusual),
    ]
    check(suppress(0.3), places, scores, more=more)


# The floats that are nearest to 1 / 3 and 0.2 are above them.
@pytest.mark.parametrize("threshold", [0.0, 0.2, 1 / 3, 0.5, 1.0])
def test_nms_at_the_threshold_itself(threshold):
    places = boxes(200, picture=12, side=3).floor()
    assert (box_iou(places, places) == threshold).any()
    check(suppress(threshold), places, torch.rand(200))


@pytest.mark.parametrize("count", [0, 1, 2])
def test_nms_of_hardly_any_boxes(count):
    check(suppress(0.5), *candidates(count))


def test_nms_in_f64_on_any_number_of_boxes():
    calls = [[x.double() for x in candidates(count)] for count in (20, 1, 70)]
    count = Dim("count", max=70)
    check(suppress(0.4), *calls[0], more=calls[1:], dynamic_shapes=({0: count}, {0: count}))


def detections(places, class_scores):
    scores, labels = class_scores.max(1)
    likely = scores > 0.8
    places, scores, labels = places[likely], scores[likely], labels[likely]
    keep = nms(places + labels[:, None] * 4096, scores, 0.45)[:100]
    return {"boxes": places[keep] / 2, "rows": torch.cat([places, scores[:, None]], 1)[keep], "labels": labels[keep]}


@pytest.mark.parametrize("decompose", [False, True])
def test_a_threshold_may_leave_any_number_of_boxes(decompose):
    """PyTorch asserts that nms keeps at least two, which is untrue."""
    places, scores = boxes(400, picture=200), torch.rand(400, 3)
    one = torch.zeros(400, 3).index_fill(0, torch.tensor(7), 1)
    more = [(places, scores / 2), (places, one), (places, scores + 1), (places, scores / 2)]
    check(detections, places, scores, more=more, decompose=decompose)


def test_batched_nms():
    check(lambda *inputs: batched_nms(*inputs, 0.2), *candidates(150), torch.randint(4, (150,)))


def test_nms_of_a_whole_yolo_grid_takes_little_memory(tmp_path):
    inputs = candidates(8400, picture=640, side=200)
    check(suppress(0.3), *inputs)
    ptec("compile", export_to(tmp_path / "m.pt2", suppress(0.3), *inputs))
    assert census(tmp_path / "m.pte").arena_bytes < 3e6  # All pairs would take 70 MB as bools.


def test_nms_compares_areas_beyond_f16():
    places, scores = boxes(60, picture=600, side=900).half().float(), torch.randperm(60).float()
    check(suppress(0.5), places, scores, flags=["--dtype", "f16-inside"])


def regions(count, pictures=2):
    inside = boxes(count, picture=30, side=30) - 6
    return torch.cat([torch.randint(pictures, (count, 1)), inside], 1)


ODD_REGIONS = torch.tensor(
    [
        [0.0, 0, 0, 26, 22],  # The whole map.
        [1, 4, 2, 12, 14],  # A whole number of pixels in each bin.
        [0, 7, 7, 7, 7],  # No area.
        [1, 20, 16, 6, 2],  # Turned inside out.
        [1, 100, 100, 120, 130],  # All outside.
        [0, -3, -3, -1, -1],  # Within a pixel of the edge.
        [0, -700, -900, 500, 800],  # With many more samples than the map has pixels.
    ]
)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("sampling_ratio", [-1, 0, 1, 2])
def test_roi_align(aligned, sampling_ratio):
    x = torch.randn(2, 5, 11, 13)
    check(
        lambda x, rois: roi_align(x, rois, (3, 4), 0.5, sampling_ratio, aligned),
        x,
        regions(len(ODD_REGIONS)),
        more=[(x, ODD_REGIONS)],
    )


def test_roi_align_of_as_many_regions_as_pass_and_a_map_of_any_size():
    def body(x, places, scores):
        return roi_align(x, [places[scores > 0.5]], 2, 0.25, aligned=True).relu()

    places, scores = candidates(9, picture=20)
    more = [(torch.randn(1, 3, 4, 12), places, scores * 0), (torch.randn(1, 3, 12, 5), places, scores + 1)]
    shapes = ({2: Dim("height", max=12), 3: Dim("width", max=12)}, None, None)
    check(body, torch.randn(1, 3, 8, 9), places, scores, more=more, dynamic_shapes=shapes)


def test_roi_align_of_no_regions_and_of_one_pixel():
    def body(x, rois):
        return roi_align(x, rois[:0], 2), roi_align(x[..., :1, :1], rois, 1, 0.05)

    check(body, torch.randn(2, 3, 4, 4), regions(3))


@pytest.mark.parametrize(
    ("groups", "offset_groups", "masked", "window"),
    [
        (1, 1, False, {}),
        (2, 3, True, {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}),
        (6, 2, True, {"padding": 1, "bias": False}),
    ],
)
def test_deformable_convolution(groups, offset_groups, masked, window):
    conv, x = DeformConv2d(6, 12, (3, 2), groups=groups, **window), torch.randn(2, 6, 7, 9)
    size = nn.Conv2d(6, 1, (3, 2), **window)(x).shape[2:]
    offsets = torch.randn(2, offset_groups * 12, *size) * 2
    mask = [torch.rand(2, offset_groups * 6, *size)] * masked
    check(conv, x, offsets, *mask, more=[(x, offsets.round(), *mask), (x, offsets**9, *mask)])


def test_deformable_convolution_of_any_size_with_a_computed_filter():
    def inputs(batch, height):
        return torch.randn(batch, 2, height, 5), torch.randn(batch, 18, height, 5), torch.randn(3, 2, 3, 3)

    sizes = {0: Dim("batch", max=3), 2: Dim("height", min=3, max=8)}
    check(
        lambda x, offsets, weight: deform_conv2d(x, offsets, weight, padding=1),
        *inputs(2, 6),
        more=[inputs(1, 8), inputs(3, 4)],
        dynamic_shapes=(sizes, sizes, None),
    )


class Detector(nn.Module):
    """Each cell of a grid predicts a box, of which those of neighbours overlap a little."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 18, 3, 2, 1)
        self.deformed = DeformConv2d(18, 16, 3, 1, 1)
        self.head = nn.Conv2d(16, 5, 1)
        self.register_buffer("cells", torch.cartesian_prod(torch.arange(8.0), torch.arange(8.0)) * 80)

    def forward(self, picture):
        x = self.stem(picture)
        rows = self.head(self.deformed(x.relu(), x)).flatten(2)[0].T
        places = torch.cat([self.cells - 50, self.cells + 50], 1) + rows[:, :4]
        # Far from the threshold and from each other, so that rounding changes no choice.
        scores = picture[0, 0, ::2, ::2].flatten().round() * 64 - torch.arange(64) + rows[:, 4].sigmoid() / 8
        likely = scores > 0.5
        keep = nms(places[likely], scores[likely], 0.05)
        return {"boxes": places[likely][keep], "rows": rows}


@pytest.mark.parametrize("scheme", ["int8", "int8-dynamic"])
def test_a_quantized_detector_runs_and_verifies(tmp_path, scheme):
    net, pictures = Detector().eval(), torch.rand(8, 1, 3, 16, 16).round()
    samples = tmp_path / "samples"
    samples.mkdir()
    for k, picture in enumerate(pictures[1:]):
        np.save(samples / f"{k}.npy", picture)
    pt2, pte = export_to(tmp_path / "m.pt2", net, pictures[0]), tmp_path / "m.pte"
    done = ptec("compile", pt2, "--quantize", scheme, "--calibrate", samples, "--json")
    assert done.returncode == 0, done.stderr
    layers = json.loads(done.stdout)["methods"][0]["quantization"]["layers"]
    assert "deformed" in [layer["module"] for layer in layers if layer["precision"] != "float"]
    for run in (run_on_stock_runtime, run_on_engine):
        [outputs] = run(pte, [[pictures[0]]])
        for got, expected in zip(outputs, net(pictures[0]).values(), strict=True):
            assert mismatch(got, expected.detach(), 25) is None
    done = ptec("verify", pt2, pte)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
def test_the_npu_gets_the_layers_and_the_cpu_the_rest(scheme):
    def body(x, places, scores, offsets, conv):
        x = conv(x, offsets(x))
        keep = nms(places, scores, 0.3)
        return keep, roi_align(x, [places[keep]], 2, 1 / 128)

    net = Fn(body, offsets=nn.Conv2d(4, 18, 3, 1, 1), conv=DeformConv2d(4, 8, 3, 1, 1))
    inputs = torch.randn(1, 4, 8, 8), *candidates(40, picture=500, side=500)
    method = check_npu(net, *inputs, scheme=scheme, flags=(), floor_db=35)
    assert {op["module"] for op in method["ops"] if op["backend"] == "qnn" and "conv" in op["kind"]} == {
        "offsets",
        "conv",
    }
    assert not [op for op in method["ops"] if op["backend"] == "qnn" and ("nms" in op["op"] or "roi" in op["op"])]
