"""`ptec run` and `ptec inspect` on programs that ExecuTorch's own lowering wrote. The harness reads back ours."""

import json

import numpy as np
import pytest
import torch

from harness import Fn, export_to, mismatch, ptec, run_on_engine, run_on_stock_runtime
from stock import NEWEST, Stock
from upstream import WITH_LLAMA_KERNELS, lower_with_executorch


class Mixed(torch.nn.Module):
    """Delegates, kernels with several results, views and state."""

    def __init__(self):
        super().__init__()
        self.conv, self.norm, self.head = torch.nn.Conv2d(3, 8, 3), torch.nn.LayerNorm(8), torch.nn.Linear(4, 5)
        self.register_buffer("total", torch.zeros(5))
        self.requires_grad_(False)

    def forward(self, x):
        first, second = self.norm(self.conv(x).relu().flatten(2).mT).split(4, -1)
        self.total += self.head(first * second.cumsum(1)).mean((0, 1))
        return self.total * 2, first.topk(2).values


def branches(x):
    rows = torch._higher_order_ops.map(lambda row: row * row.sum(), x)
    return torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos() - 1, (rows,))


BATCH = {0: torch.export.Dim("batch", max=4)}


@pytest.mark.parametrize(
    ("model", "shapes", "calls"),
    [
        (Mixed(), None, [torch.randn(2, 3, 6, 5) for _ in range(3)]),
        (torch.nn.TransformerEncoderLayer(8, 2, 16).eval(), (BATCH,), [torch.randn(n, 3, 8) for n in (3, 2, 1, 4, 3)]),
        (Fn(branches), None, [torch.rand(3, 4), -torch.rand(3, 4)]),
    ],
)
def test_the_engine_agrees_with_the_stock_runtime(tmp_path, model, shapes, calls):
    pte = lower_with_executorch(tmp_path / "m.pt2", torch.export.export(model, (calls[0],), dynamic_shapes=shapes))
    calls = [[x] for x in calls]
    for ours, stock in zip(run_on_engine(pte, calls), Stock(NEWEST).run(pte, calls), strict=True):
        assert [mismatch(*pair) for pair in zip(ours, stock, strict=True)] == [None] * len(stock)


@pytest.fixture
def program(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", Mixed(), torch.randn(2, 3, 6, 5), dynamic_shapes=(BATCH,))
    flags = ("--weights", tmp_path / "w.ptd", "--constant", "get_width=5")
    assert ptec("compile", pt2, *flags).returncode == 0
    return pt2.with_suffix(".pte")


def test_inspect_lists_what_an_app_must_link(program):
    weights = ("--weights", program.with_name("w.ptd"))
    about = json.loads(ptec("inspect", program, *weights, "--json").stdout)
    assert about["backends"] == ["XnnpackBackend"]
    assert {"aten::cumsum.out", "aten::topk.values"} <= set(about["kernels"])
    assert about["inputs"] == [{"name": "x", "type": "f32[4,3,6,5]"}]
    assert about["methods"][1] == {"name": "get_width", "type": "5"}
    assert "-DEXECUTORCH_SELECT_OPS_LIST=aten::" in ptec("inspect", program, *weights).stdout


def test_refusals_say_what_to_do(program):
    weights, big = ("--weights", program.with_name("w.ptd")), program.with_name("big.npz")
    np.savez(big, x=np.zeros((5, 3, 6, 5), np.float32))
    program.with_name("short.pte").write_bytes(program.read_bytes()[:-200])
    for args, message in [
        ((program, big), "--weights FILE.ptd"),
        ((program, big, *weights), "at most f32[4,3,6,5]"),
        ((program, big, *weights, "--method", "other"), "forward, get_width"),
        ((program.with_name("short.pte"), big), "cut short"),
    ]:
        done = ptec("run", *args)
        assert (done.returncode, message in done.stderr) == (1, True), done.stderr


def test_bench_needs_no_inputs_and_names_layers(program):
    done = ptec("bench", program, "--weights", program.with_name("w.ptd"), "--seconds", "0", "--profile", "--json")
    assert {"conv", "head"} <= {step["module"] for step in json.loads(done.stdout)["profile"]}


def test_inspect_does_without_the_weights(tmp_path):
    pt2 = export_to(tmp_path / "m.pt2", torch.nn.Linear(4, 4), torch.randn(2, 4))
    assert ptec("compile", pt2, "--backend", "portable", "--weights", tmp_path / "m.ptd").returncode == 0
    (tmp_path / "m.ptd").write_text("something else")
    about = json.loads(ptec("inspect", tmp_path / "m.pte", "--json").stdout)
    assert "aten::mm.out" in about["kernels"]
    assert "--weights" in about["notes"][0]


def test_a_plan_that_overwrites_a_branchs_result_is_refused(tmp_path):
    def model(x):
        chosen = torch.cond(x.sum() > 0, lambda x: x.sin() * 2, lambda x: x.cos() - 1, (x,))
        return torch._higher_order_ops.map(lambda row: row * row.sum(), chosen)

    pte = lower_with_executorch(export_to(tmp_path / "m.pt2", model, x := torch.rand(3, 4)))
    assert mismatch(run_on_stock_runtime(pte, [[x]])[0][0], model(x))
    assert "overwritten" in ptec("verify", tmp_path / "m.pt2", pte).stderr


def test_executorchs_attention_and_cache_kernels_run(tmp_path):
    from executorch.extension.llm.custom_ops import custom_ops  # noqa: F401

    def model(q, k, position, cache):
        torch._check((start := position[0].item()) >= 0)
        torch.ops.llama.update_cache(k, cache, start)
        return torch.ops.llama.custom_sdpa(q, cache, cache, start, None, 0.0, True)

    calls = [[torch.randn(1, 2, 4, 8), torch.randn(1, 2, 2, 8), torch.tensor([start])] for start in (0, 2, 4)]
    exported = torch.export.export(Fn(model, cache=torch.zeros(1, 6, 2, 8)), tuple(calls[0]))
    pte = lower_with_executorch(tmp_path / "m.pt2", exported)
    for ours, stock in zip(run_on_engine(pte, calls), WITH_LLAMA_KERNELS.run(pte, calls), strict=True):
        assert mismatch(ours[0], stock[0]) is None
