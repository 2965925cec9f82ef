"""The printed figures hold for new inputs, and say whether the model still does its job."""

import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from PIL import Image
from torch import nn
from torchvision.ops import batched_nms, box_convert, box_iou, nms

from harness import Fn, export_to, ptec
from quantizing import Subject


def mlp():
    return nn.Sequential(nn.Linear(128, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 32))


def figures(subject):
    return {figure["name"]: figure["value"] for figure in subject.report["task_figures"]}


def evaluated(net, samples, folder, *flags):
    """The subject, and the outputs of PyTorch and of the stock runtime for each sample."""
    subject = Subject(net, samples, folder).save()
    subject.summary = subject.calibrate(*flags, "--evaluate", folder / "samples")
    with torch.no_grad():
        return subject, [net(x) for x in samples], subject.outputs_on(samples)


@pytest.mark.parametrize(("count", "rows"), [(1, 1), (2, 8), (8, 4)])
@pytest.mark.parametrize("scheme", ["int8", "8da4w"])
def test_the_printed_snr_holds_for_new_inputs(tmp_path, scheme, count, rows):
    subject = Subject(mlp(), list(torch.randn(count, rows, 128)), tmp_path).save()
    subject.calibrate(scheme)
    assert subject.report["calibration_samples"] == count
    assert subject.report["basis"] == ("trial" if count > 1 else "one_sample")
    assert subject.report["outputs"][0]["snr_db"] < subject.snr_on(list(torch.randn(32, rows, 128))) + 3


def test_min_snr_holds_for_new_inputs(tmp_path):
    subject = Subject(mlp(), list(torch.randn(8, 4, 128)), tmp_path).save()
    assert "measured  on 4 samples, by a trial" in subject.calibrate("8da4w", "--min-snr", "30")
    assert subject.snr_on(list(torch.randn(32, 4, 128))) > 28


def test_with_many_samples_the_program_itself_is_measured(tmp_path):
    subject = Subject(nn.Linear(32, 8), list(torch.randn(800, 1, 32)), tmp_path).save()
    assert "100 samples held back from calibration" in subject.calibrate("8da4w")
    assert subject.report["calibration_samples"] == 700
    assert subject.report["outputs"][0]["snr_db"] == pytest.approx(subject.snr_on(subject.samples[7::8]), abs=0.2)


def test_saved_statistics_are_not_judged_on_their_own_samples(tmp_path):
    subject = Subject(mlp(), list(torch.randn(8, 4, 128)), tmp_path).save()
    subject.calibrate("int8", "--save-statistics", tmp_path / "stats")
    subject.calibrate("8da4w", "--statistics", tmp_path / "stats")
    assert subject.report["outputs"][0]["snr_db"] < subject.snr_on(list(torch.randn(32, 4, 128))) + 3


def test_agreement_and_cosine(tmp_path):
    subject, exact, got = evaluated(
        mlp(), list(torch.randn(25, 8, 128)), tmp_path, "8da4w", "--without", "error-compensation"
    )
    exact, got = torch.cat(exact), torch.cat([outputs[0] for outputs in got])
    choice = exact.argmax(1, keepdim=True)
    expected = {
        "top1": (got.argmax(1, keepdim=True) == choice).float().mean().item(),
        "top5": (got.topk(5).indices == choice).any(1).float().mean().item(),
    }
    assert expected["top1"] < 1
    cosine = F.cosine_similarity(exact, got).mean().item()
    assert figures(subject).pop("cosine") == pytest.approx(cosine, abs=1e-4)
    assert {name: figures(subject)[name] for name in expected} == pytest.approx(expected, abs=0.011)
    worst = [sample["task_figures"][0] for sample in subject.report["worst_samples"]]
    assert worst == sorted(worst) and worst[0] < 1


def test_mask_overlap(tmp_path):
    net = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 5, 1, bias=False))
    subject, exact, got = evaluated(net, list(torch.randn(4, 1, 3, 32, 32)), tmp_path, "int8")

    def overlap(a, b):
        return np.mean([((a == c) & (b == c)).sum() / ((a == c) | (b == c)).sum() for c in torch.cat([a, b]).unique()])

    expected = np.mean([overlap(a.argmax(1), b[0].argmax(1)) for a, b in zip(exact, got, strict=True)])
    assert expected < 0.999
    assert figures(subject) == pytest.approx({"iou": expected}, abs=0.01)


def queries(x, score, box):
    return score(x) * 8 + torch.tensor([0.0, 0, 0, 0, 0, 6]), box(x).sigmoid() * torch.tensor([1, 1, 0.1, 0.1])


def read_queries(logits, boxes):
    scores, labels = logits[0].softmax(-1)[:, :-1].max(-1)
    return box_convert(boxes[0], "cxcywh", "xyxy")[scores > 0.5], labels[scores > 0.5]


def grid(x, score, box):
    return (torch.cat([box(x).sigmoid() * torch.tensor([640, 640, 200, 200]), (score(x) * 4 - 4).sigmoid()], 2).mT,)


def read_grid(joined):
    scores, labels = joined[0, 4:].max(0)
    boxes = box_convert(joined[0, :4].T, "cxcywh", "xyxy")
    keep = batched_nms(boxes, scores, labels, 0.5)
    keep = keep[scores[keep] > 0.5]
    return boxes[keep], labels[keep]


@pytest.mark.parametrize(("head", "read"), [(queries, read_queries), (grid, read_grid)])
def test_detections_kept_lost_and_invented(tmp_path, head, read):
    net = Fn(head, score=nn.Linear(64, 6), box=nn.Linear(64, 4))
    flags = "int4-weights", "--without", "error-compensation"
    subject, exact, got = evaluated(net, list(torch.randn(6, 1, 100, 64)), tmp_path, *flags)
    counts = dict.fromkeys(["kept", "lost", "invented"], 0)
    for (boxes, labels), (other_boxes, other_labels) in zip(
        [read(*x) for x in exact], [read(*x) for x in got], strict=True
    ):
        kept = int(((box_iou(boxes, other_boxes) >= 0.5) & (labels[:, None] == other_labels)).any(1).sum())
        counts = {
            "kept": counts["kept"] + kept,
            "lost": counts["lost"] + len(boxes) - kept,
            "invented": counts["invented"] + len(other_boxes) - kept,
        }
    assert counts["kept"] > 20 and counts["lost"] > 0
    assert subject.report["detections"] == pytest.approx(counts, abs=2)
    assert f"{subject.report['detections']['lost']} lost" in subject.summary


def test_a_target_on_a_task_figure_raises_only_what_it_must(tmp_path):
    subject = Subject(mlp(), list(torch.randn(16, 8, 128)), tmp_path).save()
    subject.calibrate("8da4w")
    target = 1 - (1 - figures(subject)["cosine"]) * 0.7
    assert "to reach cosine=" in subject.calibrate("8da4w", "--target", f"cosine={target}")
    assert figures(subject)["cosine"] >= target
    assert 0 < sum(precision.startswith("4-bit") for precision in subject.precisions().values()) < 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "iou=0.9"], "no task figure called iou"),
        (["--target", "top1=98"], "at most 1"),
        (["--task", "detection"], "no output has the sizes that detection gives"),
    ],
)
def test_a_task_that_does_not_fit_is_refused(tmp_path, flags, message):
    done = Subject(mlp(), [torch.randn(2, 128)], tmp_path).save().compile("int8", *flags)
    assert done.returncode == 1 and message in done.stderr


def test_schemes_side_by_side(tmp_path):
    subject = Subject(mlp(), list(torch.randn(8, 4, 128)), tmp_path).save()
    subject.calibrate("8da4w")
    small = {"scheme": "8da4w", "file_bytes": subject.size, "snr_db": subject.report["outputs"][0]["snr_db"]}
    assert "schemes side by side" in subject.calibrate("int8", "--compare", "8da4w")
    own, other = json.loads((tmp_path / "report.json").read_text())["comparison"]
    assert (own["scheme"], own["file_bytes"]) == ("int8", subject.size)
    assert small.items() <= other.items()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.pt2", "m.pte", "report.json", "samples"]


def test_saved_statistics_are_judged_on_other_samples_themselves(tmp_path):
    subject = Subject(mlp(), list(torch.randn(8, 4, 128)), tmp_path).save()
    subject.calibrate("int8-static", "--save-statistics", tmp_path / "stats")
    for k, x in enumerate(subject.samples):
        np.savez(tmp_path / f"samples/{k}.npz", x.numpy() * 30)
    subject.calibrate("int8-static", "--statistics", tmp_path / "stats", "--min-snr", "-100")
    assert subject.report["basis"] == "unseen" and subject.report["outputs"][0]["snr_db"] < 10


def test_four_actions_and_a_value_are_no_detections(tmp_path):
    net = Fn(lambda x, policy, value: (policy(x), value(x)[:, 0]), policy=nn.Linear(32, 4), value=nn.Linear(32, 1))
    subject = Subject(net, list(torch.randn(8, 16, 32)), tmp_path).save()
    assert "raised" not in subject.calibrate("int8")
    assert subject.report["detections"] is None


def test_a_router_does_not_hide_the_outputs_noise(tmp_path):
    def body(x, router, head):
        scores = router(x)
        best = scores.topk(2)
        return head(x + torch.zeros_like(scores).scatter(1, best.indices, best.values))

    subject = Subject(
        Fn(body, router=nn.Linear(32, 32), head=nn.Linear(32, 10)), list(torch.randn(8, 4, 32)), tmp_path
    ).save()
    assert "top-1 agreement" in subject.calibrate("int8")


def test_calibration_samples_are_named_as_such_when_evaluated_on(tmp_path):
    subject, _, _ = evaluated(mlp(), list(torch.randn(2, 4, 128)), tmp_path, "int8")
    assert subject.report["basis"] == "fitted" and "new inputs may fare worse" in subject.summary


def test_a_detector_goes_from_jpegs_to_a_verified_program_of_rgb_bytes(tmp_path):
    def body(x, stem, head, cells):
        rows = head(F.silu(stem(x)))[0].flatten(1).T
        centres, sides, scores = cells + rows[:, :2], 8 + 8 * rows[:, 2:4].sigmoid(), (rows[:, 4] * 8).sigmoid()
        boxes = torch.cat([centres - sides / 2, centres + sides / 2], 1)[scores > 0.5]
        keep = nms(boxes, scores[scores > 0.5], 0.4)
        return {"boxes": boxes[keep], "scores": scores[scores > 0.5][keep]}

    cells = torch.cartesian_prod(torch.arange(16.0), torch.arange(16.0)) * 4
    net = Fn(body, stem=nn.Conv2d(3, 16, 4, 4), head=nn.Conv2d(16, 5, 1, bias=False), cells=cells)
    model = export_to(tmp_path / "m.pt2", net, torch.randn(1, 3, 64, 64) * 50)
    (tmp_path / "photos").mkdir()
    for k in range(8):
        Image.fromarray(torch.randint(256, (64, 64, 3), dtype=torch.uint8).numpy()).save(tmp_path / f"photos/{k}.jpg")
    flags = "--quantize", "int8", "--calibrate", tmp_path / "photos", "--io", "rgb", "--mean", "0.5", "--std", "0.2"
    done = ptec("compile", model, *flags, "--verify", "--report", tmp_path / "report.json")
    assert done.returncode == 0 and "warning" not in done.stderr, done.stderr
    method = json.loads((tmp_path / "report.json").read_text())["methods"][0]
    found = method["quantization"]["detections"]
    assert found["kept"] > 8 * found["lost"] and found["kept"] > 40
    assert method["quantization"]["worst_samples"][0]["name"].endswith(".jpg")
    assert (method["ports"][0]["dtype"], method["ports"][0]["sizes"]) == ("u8", [1, 64, 64, 3])


def test_few_rows_do_not_mislead_error_compensation(tmp_path):
    subject, fresh = Subject(mlp(), list(torch.randn(8, 4, 128)), tmp_path).save(), list(torch.randn(64, 4, 128))
    subject.calibrate("8da4w", "--without", "error-compensation")
    plain = subject.snr_on(fresh)
    subject.calibrate("8da4w")
    assert subject.snr_on(fresh) > plain - 0.7
