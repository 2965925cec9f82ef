"""A buffer that one method writes and another reads, judged on hosts that do and do not share arenas."""

import json

import pytest
import torch
from executorch.runtime import Runtime
from torch import nn
from torch.export import Dim

from harness import Fn, export_to, mismatch, ptec, run_on_engine, runtimes_for
from stock import CallError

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


def expect(pte, *steps, source="shared"):
    """Each step is a method, its inputs, and its output or CallError. A method is loaded when it is first called."""
    for runtime in runtimes_for(pte, [inputs for _, *inputs, _ in steps]):
        if runtime.version == (1, 0) and any(step[-1] is CallError for step in steps):
            continue  # There a method takes no more calls after one has failed.
        results = runtime.session([pte], [(0, name, inputs) for name, *inputs, _ in steps], source)
        for (name, *_, wanted), result in zip(steps, results, strict=True):
            if wanted is CallError:
                assert isinstance(result, CallError), (runtime, name)
            else:
                assert mismatch(result[0], torch.as_tensor(wanted).float()) is None, (runtime, name)


def test_it_is_refused_until_the_user_says_what_is_meant(tmp_path):
    done = ptec("compile", *exports(tmp_path)[:2], "-o", tmp_path / "all.pte")
    assert done.returncode == 1
    assert "method add writes the buffer total, and method scale reads it" in done.stderr
    assert "--state shared" in done.stderr


@pytest.mark.parametrize("backend", ["xnnpack", "portable", "qnn"])
@pytest.mark.parametrize("start", [0.0, 5.0])
def test_shared_state_outlasts_the_loading_of_another_method(tmp_path, start, backend):
    flags = ["--backend", backend, "--verify", *(["--no-weight-sharing"] if backend == "qnn" else [])]
    pte = compiled(tmp_path, *exports(tmp_path, start), "--state", "shared", *flags)
    expect(
        pte,
        ("add", X, (start + X) * 2),
        ("scale", X, X * (start + X)),
        ("reset", -X, 1 - X),
        ("scale", X, -X * X),
        ("add", 2 * X, X * 3),
    )
    expect(pte, ("scale", X, X * start))
    expect(pte, ("reset", X, X + 1), ("scale", X, X * X))
    assert mismatch(run_on_engine(pte, [[X], [X]])[1][0], (start + 2 * X) * 3) is None
    assert ptec("verify", tmp_path / "scale.pt2", pte, "--method", "scale").returncode == 0


def test_pythons_runtime_shares_without_being_asked(tmp_path):
    program = Runtime.get().load_program(compiled(tmp_path, *exports(tmp_path, 5.0), "--state", "shared"))
    program.load_method("add").execute([X])
    assert torch.equal(program.load_method("scale").execute([X])[0], X * (5 + X))


def test_the_summary_says_what_the_app_must_set(tmp_path):
    flags = ["--state", "shared", "-o", tmp_path / "all.pte", "--report", tmp_path / "report.json"]
    assert "share_memory_arenas = true" in ptec("compile", *exports(tmp_path), *flags).stdout
    assert json.loads((tmp_path / "report.json").read_text())["shared_state"] == ["total"]


@pytest.mark.parametrize("source", ["file", "shared"])
def test_separate_state_stays_apart_whether_or_not_the_host_shares_arenas(tmp_path, source):
    counter = Fn(add, total=-X, calls=torch.zeros(1))
    pte = compiled(tmp_path, *exports(tmp_path, 5.0, count=counter), "--state", "separate")
    steps = [("add", X, (5 + X) * 2), ("reset", -X, 1 - X), ("scale", X, X * 5), ("count", 2 * X, X)]
    expect(pte, *steps, ("add", X, (5 + 2 * X) * 3), source=source)


def test_a_method_that_only_reads_does_not_work_in_place(tmp_path):
    def patched(x, total):
        return total.index_copy(0, x[:1].long(), x[3:]) * 2

    pte = compiled(tmp_path, *exports(tmp_path, 5.0, patch=Fn(patched, total=X * 0 + 5)), "--state", "shared")
    expect(pte, ("patch", X, [10, 8, 10, 10]), ("scale", X, X * 5))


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
    assert ptec("compile", *sources, *flags, "int8-dynamic").returncode == 0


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
    expect(
        compiled(tmp_path, *args, "--state", "shared"),
        ("forward", X, torch.arange(4), [2, 4, 6, 8, 0, 0, 0, 0]),
        ("forward_1", X[3:], torch.tensor([6]), [2, 4, 6, 8, 0, 0, 8, 0]),
    )


def test_a_failed_check_leaves_the_cache_as_it_was(tmp_path):
    expect(
        compiled(tmp_path, cached(tmp_path)),
        ("forward", -X, torch.arange(4), CallError),
        ("forward", X[:1], torch.tensor([6]), [0, 0, 0, 0, 0, 0, 2, 0]),
    )
