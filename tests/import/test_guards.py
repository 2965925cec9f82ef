"""A call that the export rules out is an error, on the stock runtime and on the engine."""

import collections
import json
import zipfile
from dataclasses import dataclass

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from harness import Fn, census, export_to, mismatch, ptec, run_on_engine, run_on_stock_runtime, runtimes_for
from stock import CallError

AUTO = Dim.AUTO


def compiled(pt2, *flags):
    done = ptec("compile", pt2, *flags)
    assert done.returncode == 0, done.stderr
    return pt2.with_suffix(".pte")


def assert_call_fails(pte, call):
    """Every runtime returns an error, and none aborts."""
    for runtime in runtimes_for(pte, [call]):
        with pytest.raises(CallError):
            runtime.run(pte, [call])


def judge(pt2, good, bad, flags=(), match=""):
    """PyTorch takes the `good` calls and refuses the `bad` ones, and so must the program and the engine."""
    pte, module = compiled(pt2, *flags), torch.export.load(pt2).module()
    for run, path in [(run_on_stock_runtime, pte), (run_on_engine, pte), (run_on_engine, pt2)]:
        for call, outputs in zip(good, run(path, good), strict=True):
            for actual, expected in zip(outputs, tree_leaves(module(*call)), strict=True):
                assert mismatch(actual, expected) is None
    for call in bad:
        with pytest.raises((AssertionError, RuntimeError, ZeroDivisionError)):
            module(*call)
        assert_call_fails(pte, call)
        for path in (pte, pt2):
            with pytest.raises(AssertionError, match=f"(?s)exited with status 1.*{match}"):
                run_on_engine(path, [call])
    return pte


def ramps(*shapes):
    return tuple(torch.arange(torch.Size(shape).numel()).float().view(shape) for shape in shapes)


class PadIfNeeded(nn.Module):
    def forward(self, x):
        if x.shape[1] % 4:
            x = F.pad(x, (0, 4 - x.shape[1] % 4))
        return x[:, : x.shape[1] // 4 * 4] * 2


@pytest.fixture
def padder(tmp_path):
    return export_to(tmp_path / "m.pt2", PadIfNeeded(), torch.ones(2, 12), dynamic_shapes=({1: AUTO},))


def test_a_branch_that_the_trace_did_not_take_is_an_error(padder):
    good, bad = [ramps((2, 8)), ramps((2, 28))], [ramps((2, 10)), ramps((2, 30))]
    pte = judge(padder, good, bad, ["--bound", "30"], r"rules out.*x\.shape\[1\] % 4")
    assert "cannot run" not in ptec("inspect", pte).stdout


@pytest.mark.parametrize("bound", ["30", "11"])
def test_verify_makes_up_sizes_that_pass_the_guards(padder, bound):
    done = ptec("verify", padder, compiled(padder, "--bound", bound))
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"f32[2,{int(bound) // 4 * 4}]" in done.stdout
    assert "refused" not in done.stdout


def test_an_export_without_an_example_gets_stand_ins_that_pass(padder):
    program = torch.export.load(padder)
    program.example_inputs = None
    torch.export.save(program, padder)
    compiled(padder, "--bound", "30", "--verify")


def test_a_fixed_size_is_checked_at_compile_time(padder):
    done = ptec("compile", padder, "--shape", "2,10")
    assert done.returncode == 1
    assert "rules out" in done.stderr
    checked = compiled(padder, "--shape", "2,16").read_bytes()
    assert b"et_view" not in checked
    assert census(padder.with_suffix(".pte")) == census(compiled(padder, "--shape", "2,16", "--drop-checks"))


def test_checks_can_be_dropped(padder):
    pte = compiled(padder, "--bound", "30", "--drop-checks")
    assert run_on_stock_runtime(pte, [ramps((2, 10))])[0][0].shape == (2, 8)


def test_every_axis_is_held_to_its_range(tmp_path):
    shapes = ({0: Dim("rows", min=2, max=4), 1: Dim("columns", min=3, max=6)},)
    pt2 = export_to(tmp_path / "m.pt2", lambda x: x * 2, torch.ones(3, 4, 2), dynamic_shapes=shapes)
    good = [ramps((1, 3, 2)), ramps((4, 6, 2))]
    bad = [ramps((5, 3, 2)), ramps((2, 7, 2)), ramps((2, 2, 2)), ramps((2, 3, 1)), ramps((2, 3, 4))]
    pte = judge(pt2, good, bad, match=r"axis \d of input")
    assert run_on_stock_runtime(pte, [ramps((0, 3, 2))])[0][0].shape == (0, 3, 2)


def test_axes_that_share_a_symbol_must_agree(tmp_path):
    n = Dim("n", min=2, max=8)
    shapes = ({0: 2 * n}, {0: n + 1}, {0: n + 1})
    pt2 = export_to(tmp_path / "m.pt2", lambda x, y, z: (x * 2, y + z), *ramps([8], [5], [5]), dynamic_shapes=shapes)
    bad = [ramps([8], [4], [4]), ramps([8], [5], [1]), ramps([2], [2], [2])]
    pte = judge(pt2, [ramps([4], [3], [3]), ramps([16], [9], [9])], bad)
    assert_call_fails(pte, ramps([9], [5], [5]))


def test_a_guard_that_would_divide_by_zero_is_an_error_and_no_crash(tmp_path):
    def body(x, y):
        return x + 1 if x.shape[0] % (y.shape[0] // 4) == 0 else x

    pt2 = export_to(tmp_path / "m.pt2", body, *ramps([6], [12]), dynamic_shapes=({0: AUTO}, {0: AUTO}))
    judge(pt2, [ramps([4], [9])], [ramps([4], [3]), ramps([5], [9])], ["--bound", "12"])


def test_guards_with_floats(tmp_path):
    def body(x):
        n = x.shape[0]
        return x + 1 if int(n**0.5) == 3 and n / 2 > 5 else x

    pt2 = export_to(tmp_path / "m.pt2", body, torch.ones(12), dynamic_shapes=({0: AUTO},))
    judge(pt2, [ramps([11]), ramps([15])], [ramps([10]), ramps([16])], ["--bound", "20", "--require-full"], "rules out")
    assert "rules out" in ptec("compile", pt2, "--shape", "16").stderr


Pair = collections.namedtuple("Pair", ["left", "right"])
torch.utils._pytree._register_namedtuple(Pair, serialized_type_name="test_guards.Pair")


@dataclass
class Box:
    first: torch.Tensor
    second: torch.Tensor


torch.export.register_dataclass(Box, serialized_type_name="test_guards.Box")


class Nested(nn.Module):
    def forward(self, batch, pair, *rest, box, **others):
        picked = [batch["items"][1], pair.right, rest[0], box.second, others["extra"]]
        return [x + 1 if x.shape[0] % 2 == 0 else x for x in picked]


@pytest.mark.parametrize("strict", [False, True])
def test_guards_find_their_inputs_however_those_nest(tmp_path, strict):
    leaves = ramps(*[[4]] * 8)
    shapes = torch.export.ShapesCollection()
    for x in leaves:
        shapes[x] = {0: AUTO}
    args = ({"items": list(leaves[:2])}, Pair(*leaves[2:4]), leaves[4])
    kwargs = {"extra": leaves[5], "box": Box(*leaves[6:])}
    program = torch.export.export(Nested(), args, kwargs, dynamic_shapes=shapes, strict=strict)
    program.example_inputs = None
    torch.export.save(program, pt2 := tmp_path / "m.pt2")
    pte = compiled(pt2, "--bound", "6")
    run_on_stock_runtime(pte, [ramps([3], [6], [3], [6], [2], [2], [3], [2])])
    for guarded in (1, 3, 4, 5, 7):
        assert_call_fails(pte, ramps(*[[3 if k == guarded else 4] for k in range(8)]))


def with_guard(pt2, code):
    with zipfile.ZipFile(pt2) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    graph = next(name for name in entries if name.endswith("models/model.json"))
    entries[graph] = json.dumps(json.loads(entries[graph]) | {"guards_code": [code]})
    with zipfile.ZipFile(pt2, "w") as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return pt2


def test_logic_and_chained_comparisons(padder):
    n = "L['x'].size()[1]"
    with_guard(padder, f"4 < {n} <= 12 and not {n} == 8 or max({n}, 16) == 20")
    judge(padder, [ramps((2, 12)), ramps((2, 20))], [ramps((2, size)) for size in (4, 8, 16)], ["--bound", "20"])


@pytest.mark.parametrize("code", ["L['y'].size()[0] == 2", "mystery(L['x'].size()[1]) == 2", "L['x'].size()[1] in {4}"])
def test_a_guard_that_cannot_be_read_is_refused(padder, code):
    done = ptec("compile", with_guard(padder, code), "--bound", "16")
    assert done.returncode == 1
    assert "--drop-checks" in done.stderr
    compiled(padder, "--bound", "16", "--drop-checks")


def test_checks_on_item(tmp_path):
    def body(x, count):
        n = count.item()
        torch._check(n >= 2)
        torch._check(n <= 6)
        torch._check(n % 2 == 0)
        torch._check(x.sum().item() < 100.0)
        return x[:n] * 2

    x = torch.ones(8)
    pt2 = export_to(tmp_path / "m.pt2", body, x, torch.tensor(4))
    bad = [(x, torch.tensor(n)) for n in (0, -2, 3, 8)] + [(x * 20, torch.tensor(4))]
    judge(pt2, [(x, torch.tensor(2)), (x, torch.tensor(6))], bad)


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_item_that_must_equal_a_size(tmp_path, dynamic):
    def body(x, count):
        n = count.item()
        torch._check(n == x.shape[0])
        return x * n

    x, shapes = torch.ones(4), ({0: Dim("n", max=8)}, None) if dynamic else None
    pt2 = export_to(tmp_path / "m.pt2", body, x, torch.tensor(4), dynamic_shapes=shapes)
    judge(pt2, [(x, torch.tensor(4))], [(x, torch.tensor(3))])


def test_a_constrained_range(tmp_path):
    def body(x, count):
        n = count.item()
        torch.sym_constrain_range(n, min=1, max=5)
        return x * n

    x = torch.ones(4)
    pt2 = export_to(tmp_path / "m.pt2", body, x, torch.tensor(4))
    judge(pt2, [(x, torch.tensor(5))], [(x, torch.tensor(0)), (x, torch.tensor(6))])


def test_checks_on_the_size_of_nonzero(tmp_path):
    def body(x):
        found = x.nonzero()
        torch._check(found.shape[0] >= 2)
        torch._check(found.shape[0] != 3)
        return found

    def ones(count):
        return ((torch.arange(6) < count).float(),)

    judge(export_to(tmp_path / "m.pt2", body, *ones(4)), [ones(2), ones(6)], [ones(1), ones(3)])


def asserting_net():
    def body(x, first, second):
        hidden = first(x)
        torch._assert_async((hidden < 50).all(), "it has blown up")
        return second(hidden)

    first = nn.Linear(8, 8)
    nn.init.ones_(first.weight)
    return Fn(body, first=first, second=nn.Linear(8, 8))


@pytest.mark.parametrize("decompose", [False, True])
def test_an_assertion_on_data_splits_no_partition(tmp_path, decompose):
    x = torch.ones(2, 8)
    pt2 = export_to(tmp_path / "m.pt2", asserting_net(), x, decompose=decompose)
    assert census(judge(pt2, [(x,)], [(x * 10,)], ["--require-full"], "it has blown up")).delegate_calls == 1


@pytest.mark.parametrize(
    "flags", [["--dtype", "f16"], ["--quantize", "int8-dynamic"], ["--backend", "qnn", "--require-full"]], ids=" ".join
)
def test_an_assertion_survives_other_precisions_and_backends(tmp_path, flags):
    x = torch.ones(2, 8)
    pte = compiled(export_to(tmp_path / "m.pt2", asserting_net(), x), *flags)
    x = x.half() if "f16" in flags else x
    run_on_stock_runtime(pte, [[x]])
    assert_call_fails(pte, [x * 10])


def test_an_assertion_on_weights_costs_nothing(tmp_path):
    def body(x, scale):
        torch._assert_async((scale > 0).all())
        return x * scale

    pt2 = export_to(tmp_path / "m.pt2", Fn(body, scale=torch.full([4], 2.0)), torch.ones(4))
    assert not census(compiled(pt2)).kernels


def test_an_assertion_in_a_branch_counts_only_if_that_is_taken(tmp_path):
    def checked(x):
        torch._assert_async((x < 5).all(), "too large")
        return x + 1

    def body(flag, x):
        return torch.cond(flag, checked, lambda x: x - 1, (x,))

    yes, no, x = torch.tensor(True), torch.tensor(False), torch.ones(3)
    judge(export_to(tmp_path / "m.pt2", body, yes, x), [(yes, x), (no, x * 9)], [(yes, x * 9)], match="too large")


def test_an_assertion_in_a_loop_counts_at_every_turn(tmp_path):
    def step(left, x):
        torch._assert_async((x < 5).all(), "too large")
        return left - 1, x * 2

    def body(count, x):
        return torch.while_loop(lambda left, x: left > 0, step, (count, x))[1]

    x = torch.ones(3)
    pt2 = export_to(tmp_path / "m.pt2", body, torch.tensor(2), x)
    judge(pt2, [(torch.tensor(3), x), (torch.tensor(0), x * 9)], [(torch.tensor(4), x)], match="too large")


def test_an_example_that_was_cut_from_a_larger_tensor(tmp_path):
    example = torch.randn(6, 20, 4)[1:3, 2:10]
    flatten = Fn(lambda x: x.reshape(x.shape[0], -1).relu())
    pt2 = tmp_path / "m.pt2"
    program = torch.export.export(flatten, (example,), dynamic_shapes=(({0: AUTO, 1: AUTO},),))
    torch.export.save(program, pt2)
    x = torch.randn(2, 5, 4)
    ((y,),) = run_on_stock_runtime(compiled(pt2, "--bound", "16"), [[x]])
    assert mismatch(y, flatten(x)) is None
