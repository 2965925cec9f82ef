"""Tensors that the data leaves empty at some calls, which many of the runtime's kernels do not expect."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torchvision.ops import box_convert, box_iou, roi_align

from harness import Fn, check


def mask_head(boxes, _, layers):
    regions = roi_align(torch.arange(192.0).view(1, 3, 8, 8).sin(), [boxes * 4], 4)
    return layers["masks"](regions), layers["classes"](regions.flatten(1)).softmax(-1), regions.mean((2, 3))


def pictures(boxes, _, layers):
    x = boxes.view(-1, 1, 2, 2)
    return F.interpolate(x, size=4, mode="bilinear"), F.interpolate(x, size=4), F.max_pool2d(x, 2), F.avg_pool2d(x, 2)


CASES = {
    "joining": lambda b, s, layers: (box_convert(b, "cxcywh", "xyxy"), torch.cat([b, b]).long(), F.pad(b, (0, 1))),
    "picking": lambda b, s, layers: (b[s.argsort()], b[s > 0.8], b.flip(0), b[:, [1, 0]], b[:5]),
    "rows": lambda b, s, layers: (*b.max(1), b.sum(1), b.prod(1), b.argmin(1), (b > 0.5).all(1), b.log_softmax(1)),
    "columns": lambda b, s, layers: (b.sum(0), s.cumsum(0), (s > 0.9).any()),
    "pairs": lambda b, s, layers: (box_iou(b, b + 0.1).sum(1), b @ b.T, b.T @ b, b @ b.T @ b),
    "pictures": pictures,
    "mask head": mask_head,
}


@pytest.mark.parametrize("name", CASES)
def test_when_nothing_passes_a_threshold(name):
    def body(boxes, scores, layers):
        likely = scores > 0.5
        return CASES[name](boxes[likely], scores[likely], layers)

    masks = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.ReLU(), nn.ConvTranspose2d(4, 2, 2, 2))
    layers = nn.ModuleDict({"masks": masks, "classes": nn.Linear(48, 5)})
    boxes, scores = torch.rand(20, 4) + torch.tensor([0, 0, 1, 1]), torch.rand(20)
    check(Fn(body, layers=layers), boxes, scores, more=[(boxes, scores * 0), (boxes, scores + 1)])
