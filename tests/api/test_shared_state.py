"""A buffer that one method writes and another reads, judged on hosts that do and do not share arenas."""

import json

import pytest
import torch
from executorch.runtime import Runtime
from torch import nn
from torch.export import Dim

from harness import Fn, export_to, ptec, run_on_engine

X = torch.tensor([1.0, 2, 3, 4])


def add(x, total, calls):
    calls.add_(1)
    return total.add_(x) * calls


def scale(x, total):
    return x * total


def reset(x, total):
    total.copy_(x)
    return x + 1


def exports(folder, start=0.0, **changes):
    models = {
        "add": Fn(add, total=torch.full([4], start), calls=torch.ones(1)),
        "scale": Fn(scale, total=torch.full([4], start)),
        "reset": Fn(reset, total=torch.full([4], start)),
    }
    return [f"{name}={export_to(folder / f'{name}.pt2', model, X)}" for name, model in (models | changes).items()]


def compiled(folder, *args):
    done = ptec("compile", *args, "-o", folder / "all.pte")
    assert done.returncode == 0, done.stderr
    return folder / "all.pte"


class Host:
    """Gives all methods the same arenas, and loads each when it is first called, as Module does."""

    def __init__(self, pte):
        self.program, self.methods = Runtime.get().load_program(pte), {}

    def __call__(self, name, *inputs):
        if name not in self.methods:
            self.methods[name] = self.program.load_method(name)
        return self.methods[name].execute(inputs)[0].clone()


def test_it_is_refused_until_the_user_says_what_is_meant(tmp_path):
    done = ptec("compile", *exports(tmp_path)[:2], "-o", tmp_path / "all.pte")
    assert done.returncode == 1
    assert "method add writes the buffer total, and method scale reads it" in done.stderr
    assert "--state shared" in done.stderr


@pytest.mark.parametrize("backend", ["xnnpack", "portable"])
@pytest.mark.parametrize("start", [0.0, 5.0])
def test_shared_state_outlasts_the_loading_of_another_method(tmp_path, start, backend):
    pte = compiled(tmp_path, *exports(tmp_path, start), "--state", "shared", "--backend", backend, "--verify")
    call = Host(pte)
    assert torch.equal(call("add", X), (start + X) * 2)
    assert torch.equal(call("scale", X), X * (start + X))
    call("reset", -X)
    assert torch.equal(call("scale", X), -X * X)
    assert torch.equal(call("add", 2 * X), X * 3)
    assert torch.equal(Host(pte)("scale", X), X * start)
    call = Host(pte)
    call("reset", X)
    assert torch.equal(call("scale", X), X * X)
    assert torch.equal(run_on_engine(pte, [[X], [X]])[1][0], (start + 2 * X) * 3)
    assert ptec("verify", tmp_path / "scale.pt2", pte, "--method", "scale").returncode == 0


def test_the_summary_says_what_the_app_must_set(tmp_path):
    flags = ["--state", "shared", "-o", tmp_path / "all.pte", "--report", tmp_path / "report.json"]
    assert "share_memory_arenas = true" in ptec("compile", *exports(tmp_path), *flags).stdout
    assert json.loads((tmp_path / "report.json").read_text())["shared_state"] == ["total"]


def test_separate_state_stays_apart_on_a_host_that_shares_arenas(tmp_path):
    call = Host(compiled(tmp_path, *exports(tmp_path, 5.0), "--state", "separate"))
    assert torch.equal(call("add", X), (5 + X) * 2)
    call("reset", -X)
    assert torch.equal(call("scale", X), X * 5)
    assert torch.equal(call("add", X), (5 + 2 * X) * 3)


def test_a_method_that_only_reads_does_not_work_in_place(tmp_path):
    def patched(x, total):
        return total.index_copy(0, x[:1].long(), x[3:]) * 2

    call = Host(compiled(tmp_path, *exports(tmp_path, 5.0, patch=Fn(patched, total=X * 0 + 5)), "--state", "shared"))
    assert call("patch", X).tolist() == [10, 8, 10, 10]
    assert torch.equal(call("scale", X), X * 5)


@pytest.mark.parametrize(
    ("total", "message"),
    [(torch.zeros(1), r"is f32[4] in method add, but f32[1] in method scale"), (torch.ones(4), "different values")],
)
def test_buffers_that_differ_cannot_be_shared(tmp_path, total, message):
    sources = exports(tmp_path, scale=Fn(scale, total=total))
    done = ptec("compile", *sources, "--state", "shared", "-o", tmp_path / "all.pte")
    assert done.returncode == 1
    assert message in done.stderr


def test_sharing_nothing_is_refused(tmp_path):
    sources = exports(tmp_path, scale=Fn(lambda x, other: x * other, other=torch.zeros(4)))[:2]
    compiled(tmp_path, *sources)
    assert "no state to share" in ptec("compile", *sources, "--state", "shared", "-o", tmp_path / "all.pte").stderr


def test_a_reader_is_not_calibrated_on_the_initial_value(tmp_path):
    reader = Fn(lambda x, total, layer: layer(x + total), total=torch.zeros(4), layer=nn.Linear(4, 4))
    sources = exports(tmp_path, scale=reader)[1:]
    flags = ["--state", "shared", "-o", tmp_path / "all.pte", "--quantize"]
    assert "method scale cannot be calibrated" in ptec("compile", *sources, *flags, "int8-static").stderr


def cached(folder):
    def body(x, positions, cache):
        torch._assert_async((x * 2 + 1 > 0).all(), "negative")
        return cache.index_copy_(0, positions, x) * 2

    n = Dim("n", max=4)
    model = Fn(body, cache=torch.zeros(8))
    return export_to(folder / "m.pt2", model, X, torch.arange(4), dynamic_shapes=({0: n}, {0: n}))


def test_one_export_at_two_sizes_shares_its_cache(tmp_path):
    args = [cached(tmp_path), "--shape", "inputs_0=4", "--shape", "inputs_0=1"]
    assert "--state shared" in ptec("compile", *args).stderr
    call = Host(compiled(tmp_path, *args, "--state", "shared"))
    call("forward", X, torch.arange(4))
    assert call("forward_1", X[3:], torch.tensor([6])).tolist() == [2, 4, 6, 8, 0, 0, 8, 0]


def test_a_failed_check_leaves_the_cache_as_it_was(tmp_path):
    call = Host(compiled(tmp_path, cached(tmp_path)))
    with pytest.raises(RuntimeError):
        call("forward", -X, torch.arange(4))
    assert call("forward", X[:1], torch.tensor([6])).tolist() == [0, 0, 0, 0, 0, 0, 2, 0]
