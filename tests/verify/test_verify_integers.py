"""Integers and bools may differ at near ties, and nowhere else."""

import json

import numpy as np
import pytest
import torch
from torch import nn

from harness import Fn, export_to, ptec

PRECISIONS = {"f32": (), "f16": ("--dtype", "f16"), "int8": ("--quantize", "int8-dynamic")}
LABELS = torch.randperm(40) * 3
# For each kind of output, what the model gives, and something that is plainly not that.
KINDS = {
    "argmax": (lambda y: y.argmax(-1), lambda y: y.argmin(-1)),
    "argmax_of_columns": (lambda y: y.max(0).indices.int(), lambda y: y.min(0).indices.int()),
    "one_index": (lambda y: y.argmax(), lambda y: y.argmin()),
    "one_derived_index": (lambda y: y.argmax() + 1, lambda y: y.argmin() + 1),
    "runner_up": (lambda y: y.argmax(-1), lambda y: y.topk(2).indices[:, 1]),
    "flat_probabilities": (lambda y: (y / 20).softmax(-1).argmax(-1), lambda y: y.argmin(-1)),
    "masked": (lambda y: y.masked_fill(LABELS < 9, -1e4).argmax(-1), lambda y: y.argmin(-1)),
    "topk": (lambda y: y.topk(5).indices, lambda y: y.topk(5).indices.flip(-1)),
    "sort": (lambda y: y.argsort(-1), lambda y: y.argsort(-1, descending=True)),
    "part_of_a_sort": (lambda y: y.argsort(-1)[:, :9], lambda y: y.argsort(-1)[:, 9:18]),
    "label": (lambda y: LABELS[y.argmax(-1)], lambda y: LABELS[y.argmax(-1)] + 1),
    "mask": (lambda y: y > 0, lambda y: y > 0.3),
    "sparse_mask": (lambda y: y > 1.5, lambda y: y > 99),
    "mask_of_zeros": (lambda y: y.relu() > 0, lambda y: y.relu() >= 0),
    "one_hot": (lambda y: y == y.amax(-1, keepdim=True), lambda y: y == y.amin(-1, keepdim=True)),
    "one_bool": (lambda y: (y > 1).any(), lambda y: (y > 99).any()),
    "counts": (lambda y: (y > 0).sum(-1), lambda y: (y < 0).sum(-1)),
    "one_count": (lambda y: (y > 0).sum(), lambda y: (y > 0.3).sum()),
    "rounded": (lambda y: (y * 4).long(), lambda y: (y * 4).long() + 1),
}


def verify(model, source, *flags, options=()):
    done = ptec("compile", source, *flags)
    assert done.returncode == 0, done.stderr
    done = ptec("verify", model, source.with_suffix(".pte"), "--json", *options)
    result = json.loads(done.stdout)
    assert done.returncode == (0 if result["passed"] else 1)
    return result


def verdicts(result):
    return [output["passed"] for output in result["calls"][0]["outputs"]]


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """The right model and the wrong one. Each gives its floats, and then an output of every kind."""
    torch.manual_seed(0)
    folder, layer, x = tmp_path_factory.mktemp("integers"), nn.Linear(64, 40), torch.randn(200, 64)
    model = lambda side: Fn(lambda x, f: (y := f(x), *(kind[side](y) for kind in KINDS.values())), f=layer)
    return [export_to(folder / f"{side}.pt2", model(side), x) for side in (0, 1)]


@pytest.mark.parametrize("precision", PRECISIONS)
def test_each_kind_passes_if_right_and_fails_if_wrong_beside_right_floats(exports, precision):
    right, wrong = (verify(exports[0], source, *PRECISIONS[precision]) for source in exports)
    assert dict(zip(KINDS, verdicts(right)[1:], strict=True)) == dict.fromkeys(KINDS, True)
    assert dict(zip(KINDS, verdicts(wrong)[1:], strict=True)) == dict.fromkeys(KINDS, False)
    assert (right["passed"], verdicts(wrong)[0], wrong["passed"]) == (True, True, False)
    if precision == "int8":
        assert sum(output["differing"] > 0 for output in right["calls"][0]["outputs"]) > 8


def test_integers_do_not_lower_the_mark_for_the_floats_beside_them(exports):
    assert verify(exports[0], exports[0], *PRECISIONS["int8"])["min_snr_db"] > 20


@pytest.mark.parametrize("beside", [lambda x: (), lambda x: (x * 2,)], ids=["alone", "beside_exact_floats"])
def test_near_ties_pass_though_the_samples_had_none(tmp_path, beside):
    model = Fn(lambda x, f: (f(x).argmax(-1), *beside(x)), f=nn.Linear(64, 40))
    x, batch = torch.randn(2, 64), {0: torch.export.Dim("n", max=500)}
    pt2 = export_to(tmp_path / "m.pt2", model, x, dynamic_shapes=(batch,))
    np.save(tmp_path / "x.npy", torch.randn(500, 64))
    result = verify(pt2, pt2, "--quantize", "8da4w", options=[tmp_path / "x.npy"])
    assert result["passed"] and result["calls"][0]["outputs"][0]["differing"] > 0


def test_the_lowest_mark_still_fails_what_is_plainly_wrong(exports):
    result = verify(exports[0], exports[1], *PRECISIONS["int8"], options=("--min-snr", 10))
    passed = dict(zip(KINDS, verdicts(result)[1:], strict=True))
    kinds = ["argmax", "one_index", "one_derived_index", "flat_probabilities", "sort", "label", "one_hot", "one_bool"]
    assert [kind for kind in kinds if passed[kind]] == []


@pytest.mark.parametrize(("precision", "gap"), [("f32", 1e-6), ("f16", 1e-3)])
def test_a_single_result_may_flip_at_a_near_tie_alone(tmp_path, precision, gap):
    def model(name, nudge):
        def decide(x):
            y = x * 2 + torch.tensor([0, nudge, 0])
            return y.argmax(), y.argmax() * 5, y[0] > y[1], (y > 2 - gap / 2).sum()

        return export_to(tmp_path / name, decide, torch.tensor([1, 1, -1.0]))

    reference = model("reference.pt2", -gap)
    result = verify(reference, model("near.pt2", 2 * gap), *PRECISIONS[precision])
    assert [(o["passed"], o["differing"]) for o in result["calls"][0]["outputs"]] == [(True, 1)] * 4
    assert verdicts(verify(model("far.pt2", -1.0), tmp_path / "near.pt2", *PRECISIONS[precision])) == [False] * 4


def test_what_nothing_rounds_must_be_equal(tmp_path):
    x = torch.arange(8.0).div(2).floor()
    right = export_to(tmp_path / "right.pt2", lambda x: (x > 1, x.argmax(), (x * 3).long() - 1), x)
    wrong = export_to(tmp_path / "wrong.pt2", lambda x: (x >= 1, x.argmax() + 1, (x * 3).long() - 2), x)
    assert verdicts(verify(right, wrong)) == [False] * 3


def test_most_integers_from_a_branch_must_agree(tmp_path):
    def model(name, pick):
        branch = lambda x: torch.cond(x.sum() > 0, pick, lambda x: pick(-x), (x,))
        return export_to(tmp_path / name, lambda x: (x * 2, branch(x)), torch.arange(40.0).sin().view(4, 10))

    right, wrong = model("right.pt2", lambda x: x.argmax(1)), model("wrong.pt2", lambda x: x.argmin(1))
    assert verdicts(verify(right, right, "--dtype", "f16")) == [True, True]
    assert verdicts(verify(right, wrong, "--dtype", "f16")) == [True, False]
