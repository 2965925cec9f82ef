import json
import os

import numpy as np
import pytest
import torch
from torch import nn

from harness import ROOT, Fn, export_to, ptec, refused

DIGITS = ROOT / "examples/digits/model.pt2"


@torch.library.custom_op("ptec_test::first", mutates_args=())
def first(x: torch.Tensor) -> torch.Tensor:
    return x + 1


@torch.library.custom_op("ptec_test::second", mutates_args=())
def second(x: torch.Tensor) -> torch.Tensor:
    return x + 2


first.register_fake(torch.empty_like)
second.register_fake(torch.empty_like)


def test_the_same_input_gives_the_same_bytes_on_any_number_of_cores(tmp_path):
    assert ptec("compile", DIGITS, "-o", tmp_path / "a.pte").returncode == 0
    one_core = {min(os.sched_getaffinity(0))}
    ptec("compile", DIGITS, "-o", tmp_path / "b.pte", preexec_fn=lambda: os.sched_setaffinity(0, one_core))
    assert (tmp_path / "a.pte").read_bytes() == (tmp_path / "b.pte").read_bytes()


def test_the_summary_names_each_fallback_and_the_report_agrees(tmp_path):
    net = nn.Sequential(nn.Embedding(9, 4), nn.Linear(4, 2))
    model = export_to(tmp_path / "a net é.pt2", net, torch.tensor([1, 2]))
    done = ptec("compile", model, "--report", tmp_path / "report.json")
    assert "xnnpack   1 op in 1 call" in done.stdout
    assert "aten.embedding.default in 0" in done.stdout
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["file_bytes"] == model.with_suffix(".pte").stat().st_size
    assert [fallback["module"] for fallback in report["methods"][0]["fallbacks"]] == ["0"]
    assert [layer["module"] for layer in report["debug_handles"]] == ["1"]
    refused(net, torch.tensor([1, 2]), flags=["--require-full"], match="aten.embedding.default in 0")


def test_all_unsupported_ops_are_listed_at_once():
    net = Fn(lambda x, a, b: b(a(x).relu()), a=Fn(lambda x: first(x)), b=Fn(lambda x: second(second(x))))
    message = refused(net, torch.ones(2), match="3 ops")
    assert "ptec_test.first.default in a (" in message
    assert "ptec_test.second.default in b" in message


def flip_a_weight(data):
    weight = max(torch.export.load(DIGITS).state_dict.values(), key=torch.numel).detach().numpy().tobytes()
    at = data.index(weight) + 100
    return data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


@pytest.mark.parametrize("damage", [None, lambda data: data[: len(data) // 2], lambda data: b"", flip_a_weight])
def test_a_bad_model_gives_one_message_and_leaves_the_output_alone(tmp_path, damage):
    model, output = tmp_path / "m.pt2", tmp_path / "m.pte"
    output.write_text("old")
    if damage:
        model.write_bytes(damage(DIGITS.read_bytes()))
    done = ptec("compile", model)
    assert (done.returncode, done.stdout, done.stderr.count("error:")) == (1, "", 1)
    assert str(model) in done.stderr
    assert output.read_text() == "old"
    assert set(tmp_path.iterdir()) <= {model, output}


@pytest.mark.parametrize(
    "args", [[], ["compile"], ["compile", DIGITS, "--backend", "gpu"], ["run", DIGITS, "--shape", "a"]]
)
def test_wrong_usage_is_status_2(args):
    assert ptec(*args).returncode == 2


def test_run_matches_inputs_by_name_and_falls_back_on_the_example(tmp_path):
    class Difference(nn.Module):
        def forward(self, left, right):
            return left - right

    model = export_to(tmp_path / "m.pt2", Difference(), torch.full([2], 5.0), torch.ones(2))
    np.savez(tmp_path / "named.npz", right=np.ones(2), left=np.zeros(2))
    for inputs, expected in [([tmp_path / "named.npz"], -1), ([], 4)]:
        assert ptec("run", model, *inputs, "-o", tmp_path / "out").returncode == 0
        assert np.load(tmp_path / "out/0.npz")["arr_0"].tolist() == [expected] * 2
    np.savez(tmp_path / "typo.npz", left=np.ones(2), rihgt=np.ones(2))
    assert "no input called rihgt" in ptec("run", model, tmp_path / "typo.npz").stderr


def test_inspect_shows_the_signature_and_graph():
    about = json.loads(ptec("inspect", DIGITS, "--json").stdout)
    assert about["inputs"][0]["type"] == "f32[360,1,8,8]"
    assert ptec("inspect", DIGITS, "--graph").stdout.count(" = conv(") == about["ops"]["conv"] > 0


def test_control_characters_in_names_do_not_reach_the_terminal(tmp_path):
    net = nn.Sequential()
    net.add_module("a\x1bcb", nn.Embedding(3, 2))
    model = export_to(tmp_path / "m.pt2", net, torch.tensor([1]))
    for done in (ptec("compile", model), ptec("inspect", model, "--graph")):
        assert "a\\x1bcb" in done.stdout
        assert "\x1b" not in done.stdout


def test_verify_gives_its_verdict_as_the_status(tmp_path):
    right, wrong = (export_to(tmp_path / f"{name}.pt2", nn.Linear(4, 2), torch.ones(4)) for name in "ab")
    assert "  verify    passed on " in ptec("compile", right, "--verify").stdout
    np.save(tmp_path / "x.npy", np.arange(4.0))
    program = right.with_suffix(".pte")
    done = ptec("verify", right, program, tmp_path / "x.npy", tmp_path / "x.npy", "--min-snr", 70, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"], len(result["calls"])) == (0, True, 2)
    done = ptec("verify", wrong, program, "--json")
    assert (done.returncode, json.loads(done.stdout)["passed"]) == (1, False)
    done = ptec("verify", wrong, program, "--quiet")
    assert (done.returncode, done.stdout) == (1, "") and "failed" in done.stderr
    # No mark excuses another weight, though one may excuse rounding.
    assert ptec("verify", wrong, program, "--min-snr", -100).returncode == 1
    ptec("compile", right, "--dtype", "f16")
    assert [ptec("verify", right, program, "--min-snr", mark).returncode for mark in (20, 120)] == [0, 1]


def test_a_method_and_its_weights_are_chosen_by_flag(tmp_path):
    a, b = (export_to(tmp_path / f"{name}.pt2", nn.Linear(4, 2), torch.ones(4)) for name in "ab")
    program, weights = tmp_path / "both.pte", tmp_path / "elsewhere.ptd"
    done = ptec("compile", f"a={a}", f"b={b}", "-o", program, "--weights", weights, "--profile", "--json")
    assert all(method["profile"]["steps"] for method in json.loads(done.stdout)["methods"])
    for method, status in [("a", 0), ("b", 1)]:
        assert ptec("verify", a, program, "--method", method, "--weights", weights).returncode == status


def test_a_program_that_cannot_be_timed_is_still_written(tmp_path):
    model = export_to(tmp_path / "m.pt2", lambda x: first(x), torch.ones(2))
    done = ptec("compile", model, "--custom-op", "ptec_test::first", "--profile", "--report", tmp_path / "r.html")
    assert done.returncode == 0 and "warning: there is no profile: " in done.stderr
    assert model.with_suffix(".pte").exists() and "there is no profile" in (tmp_path / "r.html").read_text()
