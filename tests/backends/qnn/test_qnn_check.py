"""Forms on which Qualcomm's compiler or emulator goes wrong, and the compile's own check for unknown ones."""

import resource

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from harness import Fn, export_to, ptec
from npu import check_npu, compile_for_npu
from npu_sweep.judge import judge
from stock import QNN_LIBS

QNN = ("--backend", "qnn", "--qnn-libs", QNN_LIBS)


def after(layer, function):
    return Fn(lambda x, layer: function(layer(x)), layer=layer)


FORMS = {
    "shifted RMS norm": lambda: (after(nn.RMSNorm(16), lambda y: y + torch.linspace(-1, 1, 16)), torch.randn(1, 5, 16)),
    "RMS norm of heads": lambda: (nn.RMSNorm(16), torch.randn(2, 3, 4, 16)),
    "uneven adaptive pool": lambda: (nn.AdaptiveAvgPool2d(3), torch.randn(1, 16, 14, 14) + 1),
    "padding past the kernel": lambda: (nn.Conv2d(16, 16, (1, 3), padding=1), torch.randn(1, 16, 9, 16)),
    "the same, strided": lambda: (nn.Conv2d(8, 8, 2, 3, (4, 2), bias=False), torch.randn(1, 8, 9, 7)),
    "the same, depthwise": lambda: (nn.Conv2d(32, 32, (1, 7), padding=3, groups=32), torch.randn(1, 32, 1, 40)),
    "dilation on a short row": lambda: (nn.Conv1d(16, 16, 3, padding=4, dilation=4), torch.randn(1, 16, 8)),
    "dilation across a row": lambda: (nn.Conv2d(16, 4, 3, padding=4, dilation=4), torch.randn(1, 16, 1, 16)),
    "ones appended": lambda: (after(nn.Linear(16, 3), lambda y: F.pad(y, (0, 1), value=1)), torch.randn(1, 10, 16)),
    "zeros appended": lambda: (Fn(lambda x: F.pad(x, (0, 1, 1, 2, 3, 2))), torch.randn(1, 33, 1, 3)),
    "moved bytes": lambda: (Fn(lambda x: x.flip(-1).float() / 255), torch.randint(256, (6, 8, 4), dtype=torch.uint8)),
    "softmax of one": lambda: (Fn(lambda x: x.log_softmax(0) + x), torch.randn(1, 14, 32)),
    "log-softmax of 65": lambda: (nn.LogSoftmax(-1), torch.randn(3, 65)),
    "linear of one number": lambda: (nn.Linear(1, 64), torch.randn(1, 1)),
    "slopes on an inner axis": lambda: (nn.PReLU(32), torch.randn(1, 32, 3)),
}


@pytest.mark.parametrize("scheme", ["fp16", "16a8w", "8a8w"])
@pytest.mark.parametrize("form", FORMS)
def test_known_forms_are_rewritten(form, scheme):
    check_npu(
        *FORMS[form](), scheme=scheme, flags=("--require-full", "--no-check"), floor_db=45 if scheme == "fp16" else 25
    )


@pytest.mark.parametrize("first", range(0, 60, 10))
def test_generated_cases(first):
    assert judge(range(first, first + 10)).faults == []


def test_the_check_moves_a_layer_that_the_emulator_fails_on(tmp_path):
    # On QAIRT 2.51, this 8-bit maximum of one element ends the emulator's run.
    def model(x):
        return -torch.tensor(0.01).maximum(x.amin(0, keepdim=True))

    x = torch.randn(40)
    check_npu(model, x, scheme="8a8w", flags=())
    summary = ptec("compile", export_to(tmp_path / "m.pt2", model, x), *QNN, "--quantize", "8a8w").stdout
    assert "aten.maximum.default" in summary
    assert "Qualcomm's emulator fails on it" in summary


def test_the_summary_says_whether_it_checked(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", nn.Linear(8, 8), torch.randn(2, 8))
    assert "the emulator agrees" in ptec("compile", pt2, *QNN).stdout
    checked = pt2.with_suffix(".pte").read_bytes()
    assert "not run on the emulator: leave --no-check out" in ptec("compile", pt2, *QNN, "--no-check").stdout
    assert pt2.with_suffix(".pte").read_bytes() == checked


def test_a_slow_check_is_left_to_a_flag(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", nn.Conv2d(128, 128, 7), torch.randn(1, 128, 104, 104))
    _, report = compile_for_npu(pt2)
    assert report["methods"][0]["check"]["samples"] == 0
    assert "add --check" in report["methods"][0]["check"]["skipped"]


@pytest.mark.parametrize("megabytes", [150, 300, 450, 700])
def test_a_lack_of_memory_never_sends_a_model_to_the_cpu(tmp_path, megabytes):
    pt2 = export_to(tmp_path / "m.pt2", nn.Conv2d(8, 8, 3), torch.randn(1, 8, 9, 9))
    limit = megabytes << 20
    done = ptec("compile", pt2, *QNN, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)))
    if done.returncode == 0:
        assert "xnnpack" not in done.stdout
        assert "portable" not in done.stdout
    else:
        assert done.returncode == 1, done.stderr
        assert "memory" in done.stderr
        assert list(tmp_path.iterdir()) == [pt2]


@pytest.mark.parametrize("seed", [10909, 13598, 14513])
def test_an_output_that_is_poor_only_on_the_emulator_is_planned_again(seed):
    assert judge([seed], ["8a8w"]).faults == []
