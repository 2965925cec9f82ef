"""What the NPU's numbers cannot hold is moved, and the printed figure is what the NPU gives."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import Fn, export_to, mismatch, ptec, refused, run_on_stock_runtime
from npu import check_npu, compile_for_npu
from stock import QNN_LIBS

QNN = ("--backend", "qnn", "--qnn-libs", QNN_LIBS)
SCHEMES = ["fp16", "16a8w", "8a8w"]
# The plan must be right by itself, as large models are not run on the emulator.
UNCHECKED = ("--no-check",)


def reasons(report):
    return " ".join(fallback["reason"] for fallback in report["fallbacks"])


SEEN = {
    "squares": (lambda x: (x * x).sum(-1).sqrt(), torch.randn(4, 16) * 400, "fp16 ends at"),
    "raw features": (lambda x: ((x - 9e4) / 3e4).tanh(), torch.rand(4, 16) * 2e5, "fp16 ends at"),
    "small differences": (lambda x: ((x - 1000) * 20).tanh(), 1000 + torch.randn(4, 16) / 20, "lose an output"),
    "small products": (lambda x: x * x / (x * x).sum(-1, keepdim=True), torch.randn(4, 16) * 1e-4, "lose an output"),
    "large angles": (lambda x: (x * 9000).sin(), torch.rand(4, 16) + 1, "lose an output"),
    "large ids": (lambda x: x.flip(-1) + 1, torch.randint(2**40, (4, 16)), "32 bits"),
}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("kind", SEEN)
def test_what_the_samples_show(kind, scheme):
    model, x, reason = SEEN[kind]
    assert reason in reasons(check_npu(model, x, scheme=scheme, flags=UNCHECKED, floor_db=24))


def with_empty_row():
    return torch.randn(4, 16).index_fill(0, torch.tensor([1]), 0)


def with_nan():
    return torch.randn(4, 16).clamp(-2, 2).index_fill(1, torch.tensor([3]), math.nan)


RATES, TABLE = 100 ** -torch.linspace(0, 1, 16), torch.randn(97, 8)
TOKENS = torch.randn(1, 2, 12, 16)


def masked_attention(visible):
    mask = (1 - visible[:, None, None].float()) * torch.finfo().min
    return F.scaled_dot_product_attention(TOKENS * visible.float().amax() * 0.3, TOKENS.flip(-1), TOKENS, mask).clamp(
        -0.4, 0.4
    )


# A model, a harmless example, and a later input.
UNSEEN = {
    "angles": (lambda p: (p[:, None] * RATES).cos(), torch.arange(4), torch.arange(4) + 5001),
    "angles by a product": (
        lambda p: (RATES[:, None] @ p[None].float()).sin(),
        torch.arange(4),
        torch.arange(4) + 5001,
    ),
    "counts": (lambda m: m.float().cumsum(-1).long(), torch.arange(2600) < 5, torch.arange(2600) >= 0),
    "hashes": (lambda t: TABLE[(t[1:] * 1000003 + t[:-1]) % 97], torch.arange(9), torch.arange(9) + 40000),
    "ids": (lambda t: TABLE[t.flip(0)[:8] % 97], torch.arange(40), torch.arange(40) + 2**41),
    "logarithms": (lambda x: (x * x + 1e-9).log(), torch.rand(4, 16) + 1, with_empty_row()),
    "lengths": (lambda x: F.normalize(x), torch.randn(4, 16).clamp(-2, 2), with_empty_row().clamp(-2, 2)),
    "shares": (lambda x: x / (x.sum(-1, keepdim=True) + 1e-9), torch.rand(4, 16), with_empty_row().sign().abs() / 2),
    "infinities": (lambda x: (1 / x).nan_to_num(0, 0, 0), torch.rand(4, 16) + 1, with_empty_row().sign()),
    "smoothed ratios": (
        lambda x: (x.abs().sum(1) + 1e-6) / (2 * x.abs().sum(1) + 1e-6),
        torch.randn(4, 16),
        with_empty_row() / 2,
    ),
    "powers": (lambda x: (x.square().sum(-1) + 1e-10).log10(), torch.randn(4, 16), torch.randn(4, 16) * 1e-4),
    "probabilities": (lambda x: x.softmax(-1).log(), torch.randn(4, 16), torch.randn(4, 16) * 6),
    "squared bytes": (
        lambda x: x.float().square().sum(-1) / 64,
        torch.ones(4, 16).byte(),
        torch.randint(256, (4, 16)).byte(),
    ),
    "frames of a length": (lambda n: (n / 160).floor().long() % 2, torch.arange(16), torch.arange(16) * 16001),
    "times": (lambda t: (t[:, None] * RATES).sin(), torch.rand(4), torch.rand(4) * 999),
    "masks": (
        lambda m: ((1 - m.float()) * -1e4 + RATES).softmax(-1),
        torch.ones(4, 16).long(),
        (torch.rand(4, 16) > 0.4).long(),
    ),
    "attention masks": (masked_attention, torch.ones(1, 12).long(), (torch.arange(12) < 6).long()[None]),
    "NaNs": (lambda x: x.clamp(-1, 1).nan_to_num(0.5), torch.randn(4, 16), with_nan()),
}


@pytest.mark.parametrize("scheme", ["fp16", "16a8w"])
@pytest.mark.parametrize("kind", UNSEEN)
def test_what_the_samples_do_not_show(kind, scheme):
    model, example, later = UNSEEN[kind]
    check_npu(model, example, scheme=scheme, flags=UNCHECKED, more=[(later,)], calibrate=False, floor_db=35)


def test_what_the_npu_can_hold_stays_there():
    def model(x, positions, table):
        angles = positions[:, None] * RATES
        return F.normalize(x) * angles.sin() + table(positions)

    net = Fn(model, table=nn.Embedding(64, 16))
    assert check_npu(net, torch.randn(4, 16), torch.arange(4), floor_db=45)["delegate_calls"] == 1


def test_only_the_part_at_fault_is_moved():
    net = Fn(lambda x, y, layer: layer(x) * ((y - 1000) * 20).tanh(), layer=nn.Linear(16, 16))
    report = check_npu(net, torch.randn(4, 16), SEEN["small differences"][1], flags=UNCHECKED)
    assert [fallback["op"] for fallback in report["fallbacks"]] == ["aten.sub.Tensor"]


def test_require_full_refuses_what_would_be_wrong():
    model, x, reason = SEEN["squares"]
    refused(model, x, match=reason, flags=[*QNN, "--require-full"])


def test_samples_are_taken_without_a_scheme(tmp_path):
    model, x, reason = SEEN["squares"]
    np.savez(tmp_path / "sample.npz", x.numpy())
    pt2 = export_to(tmp_path / "m.pt2", model, x / 400)
    assert reason not in ptec("compile", pt2, *QNN).stdout
    assert reason in ptec("compile", pt2, *QNN, "--calibrate", tmp_path / "sample.npz").stdout


def head():
    def model(x, boxes, scores):
        return torch.cat([boxes(x) * 300, scores(x).sigmoid()], -1).transpose(0, 1)

    return Fn(model, boxes=nn.Linear(16, 4), scores=nn.Linear(16, 3))


def test_scores_survive_beside_boxes(tmp_path):
    net, x = head(), torch.randn(32, 16)
    pt2 = export_to(tmp_path / "m.pt2", net, x)
    pte, report = compile_for_npu(pt2, "--quantize", "8a8w", *UNCHECKED)
    ((y,),) = run_on_stock_runtime(pte, [[x]])
    assert mismatch(y[4:], net(x).detach()[4:], 30) is None
    (output,) = report["methods"][0]["quantization"]["outputs"]
    assert [part["name"] for part in output["parts"]] == ["part 1 of 2", "part 2 of 2"]
    summary = ptec("compile", pt2, *QNN, "--quantize", "8a8w").stdout
    assert "cannot share a scale" in summary
    assert "part 2 of 2: " in summary


@pytest.mark.parametrize("form", ["clamped", "scaled"])
def test_scores_survive_in_other_forms_of_head(tmp_path, form):
    def model(x, layer):
        y = layer(x).sigmoid()
        if form == "scaled":
            return y * torch.tensor([640.0] * 4 + [1.0] * 3)
        return torch.cat([y[:, :4] * 640, y[:, 4:]], -1).clamp(0, 640)

    net, x = Fn(model, layer=nn.Linear(16, 7)), torch.randn(32, 16)
    pte, _ = compile_for_npu(export_to(tmp_path / "m.pt2", net, x), "--quantize", "8a8w", *UNCHECKED)
    ((y,),) = run_on_stock_runtime(pte, [[x]])
    assert mismatch(y[:, 4:], net(x).detach()[:, 4:], 24) is None


def test_near_ties_in_a_ranking_move_nothing(tmp_path):
    net = Fn(lambda x, layer: layer(x).topk(50).indices, layer=nn.Linear(32, 1000))
    _, report = compile_for_npu(export_to(tmp_path / "m.pt2", net, torch.randn(2, 32)), "--quantize", "8a8w")
    assert "lose an output" not in reasons(report["methods"][0])
    assert report["methods"][0]["quantization"]["layers"][0]["precision"] != "float"


def test_the_body_of_a_branch_is_planned_too():
    def model(x):
        return torch.cond(x.sum() > 0, lambda x: (x * x).sum(-1).sqrt(), lambda x: x.abs().sum(-1), (x,))

    check_npu(model, torch.rand(8, 16) * 400, flags=UNCHECKED)


def test_verify_fails_a_part_that_the_whole_would_hide(tmp_path):
    net, x = head(), torch.randn(32, 16)
    pt2 = export_to(tmp_path / "m.pt2", net, x)
    with torch.no_grad():
        net.scores.bias -= 20
    pte, _ = compile_for_npu(export_to(tmp_path / "other.pt2", net, x))
    done = ptec("verify", pt2, pte, "--qnn-libs", QNN_LIBS)
    assert done.returncode == 1
    assert "ok      part 1 of 2" in done.stdout
    assert "wrong   part 2 of 2" in done.stdout


@pytest.mark.parametrize("flags", [(), UNCHECKED])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_printed_figure_is_the_emulators(tmp_path, scheme, flags):
    net, x = nn.Sequential(nn.Linear(64, 64), nn.GELU(), nn.Linear(64, 64), nn.Softmax(-1)), torch.randn(32, 64) * 4
    pte, report = compile_for_npu(export_to(tmp_path / "m.pt2", net, x), "--quantize", scheme, *flags)
    ((y,),) = run_on_stock_runtime(pte, [[x]])
    measured = 20 * math.log10(net(x).norm().item() / (y - net(x)).norm().item())
    (output,) = report["methods"][0]["quantization"]["outputs"]
    # A quantized program is fitted to its example, so a lower figure from before that fitting stands.
    lowest = measured - (6 if flags else 0.1 if scheme == "fp16" else 3)
    assert lowest <= output["snr_db"] <= measured + (6 if flags else 0.1)


def test_the_engine_rounds_as_the_npu_does(tmp_path):
    x = torch.randn(4, 64)
    np.savez(tmp_path / "x.npz", x.numpy())
    done = ptec(
        "run",
        export_to(tmp_path / "m.pt2", lambda x: x * 3, x),
        tmp_path / "x.npz",
        "--quantize",
        "fp16",
        "-o",
        tmp_path,
    )
    assert done.returncode == 0, done.stderr
    (y,) = np.load(tmp_path / "0.npz").values()
    assert np.array_equal(y, (x.half() * 3).float().numpy())


@pytest.mark.parametrize("written_out", [False, True])
def test_a_mask_still_hides_very_large_scores(written_out):
    def attend(x):
        if not written_out:
            return F.scaled_dot_product_attention(x, x.flip(-2), x.tanh(), is_causal=True)
        return (x @ x.flip(-2).mT / 8 + torch.full((8, 8), -1e9).triu(1)).softmax(-1) @ x.tanh()

    check_npu(attend, torch.randn(2, 8, 64) * 150, flags=UNCHECKED, floor_db=40)


def test_gelu_stays_accurate_beside_very_negative_inputs():
    x = torch.randn(64, 64)
    x[:, ::2] = -200 * torch.rand(64, 32)
    check_npu(F.gelu, x, scheme="16a8w", flags=(*UNCHECKED, "--require-full"), floor_db=50)


@pytest.mark.parametrize("flags", [(), UNCHECKED])
def test_an_empty_row_stays_zero_through_a_normalized_layer(flags):
    net = Fn(lambda x, layer: F.normalize(layer(x)), layer=nn.Linear(64, 128, bias=False))
    rows = torch.randn(8, 4, 64) * 50 * torch.tensor([1, 1, 0, 1])[:, None]
    check_npu(net, rows[0], more=[(x,) for x in rows[1:]], scheme="16a8w", flags=flags)
