import copy
import json
import re

import numpy as np
import pytest
import torch

from harness import Fn, export_to, ptec
from upstream import lower_with_executorch


class Net(torch.nn.Module):
    """Its program fuses layers, changes layouts, scales the queries early and has a mask of another form."""

    def __init__(self):
        super().__init__()
        self.stem, self.batch = torch.nn.Conv2d(3, 16, 3, bias=False), torch.nn.BatchNorm2d(16)
        self.wide, self.norm = torch.nn.Conv2d(16, 16, 7, padding=3, groups=16), torch.nn.LayerNorm(16)
        self.query, self.key, self.value, self.head = (torch.nn.Linear(16, 16) for _ in range(4))

    def forward(self, image, keep):
        x = self.norm(self.wide(self.batch(self.stem(image)).relu()).flatten(2).mT)
        q, k, v = (layer(x).unflatten(-1, (2, 8)).transpose(1, 2) for layer in (self.query, self.key, self.value))
        attended = torch.nn.functional.scaled_dot_product_attention(q, k, v, keep[:, None, None] > 0)
        return self.head(attended.transpose(1, 2).flatten(2) + x)


INPUTS = (torch.randn(1, 3, 8, 7), torch.arange(30)[None] % 5)


def verify(*args):
    done = ptec("verify", *args, "--json")
    result = json.loads(done.stdout or done.stderr)
    assert done.returncode == (0 if result["passed"] else 1)
    return result


def compiled(pt2, *flags):
    done = ptec("compile", pt2, *flags)
    assert done.returncode == 0, done.stderr
    return pt2.with_suffix(".pte")


@pytest.fixture(scope="module")
def net(tmp_path_factory):
    torch.manual_seed(0)
    model = Net()
    return model, export_to(tmp_path_factory.mktemp("net") / "net.pt2", model, *INPUTS)


@pytest.mark.parametrize("backend", ["xnnpack", "portable"])
@pytest.mark.parametrize("layer", ["stem", "wide", "norm", "query", "key", "value", "head"])
def test_one_changed_weight_fails_and_names_its_layer(net, tmp_path, layer, backend):
    changed = copy.deepcopy(net[0])
    getattr(changed, layer).weight.data.view(-1)[5] += 0.25
    result = verify(net[1], compiled(export_to(tmp_path / "changed.pt2", changed, *INPUTS), "--backend", backend))
    assert not result["passed"]
    assert result["departs"]["module"] == layer
    assert result["departs"]["source"].startswith("test_verify.py:")


@pytest.mark.parametrize(
    ("flags", "floor"),
    [((), 80), (("--dtype", "f16"), 25), (("--quantize", "int8-weights"), 25), (("--io", "channels-last"), 80)],
)
def test_a_right_program_passes_at_its_own_precision(net, flags, floor):
    result = verify(net[1], compiled(net[1], *flags, "--verify"))
    assert (result["passed"], result["departs"]) == (True, None)
    assert floor <= result["min_snr_db"] < floor + 15


def test_inputs_and_outputs_as_bytes_are_converted(tmp_path):
    x = torch.randn(1, 3, 8, 8)
    np.savez(tmp_path / "x.npz", x.numpy())
    pt2 = export_to(tmp_path / "m.pt2", torch.nn.Conv2d(3, 8, 3), x)
    pte = compiled(pt2, "--quantize", "int8", "--calibrate", tmp_path / "x.npz", "--io", "uint8,channels-last")
    assert verify(pt2, pte, tmp_path / "x.npz", "--min-snr", "30")["passed"]
    assert not verify(pt2, pte, "--min-snr", "70")["passed"]


def test_a_fault_at_one_size_alone_is_found(tmp_path):
    shapes = ({0: torch.export.Dim("n", max=9)},)
    right = export_to(tmp_path / "right.pt2", lambda x: x / x.shape[0], torch.randn(4, 3), dynamic_shapes=shapes)
    wrong = export_to(tmp_path / "wrong.pt2", lambda x: x / 4, torch.randn(4, 3), dynamic_shapes=shapes)
    calls = verify(right, compiled(wrong))["calls"]
    assert [(call["inputs"].split()[0], call["outputs"][0]["passed"]) for call in calls] == [
        ("f32[4,3]", True),
        ("f32[1,3]", False),
        ("f32[9,3]", False),
    ]
    assert len(verify(right, compiled(right, "--shape", "5,3"))["calls"]) == 1


def test_state_is_followed_over_several_calls(tmp_path):
    def counter(path, step):
        model = Fn(lambda x, total: (x + total, total.add_(step))[0], total=torch.zeros(3))
        return export_to(tmp_path / path, model, torch.randn(3))

    calls = verify(counter("one.pt2", 1), compiled(counter("two.pt2", 2)))["calls"]
    assert [call["outputs"][0]["passed"] for call in calls] == [True, False, False]


def test_executorchs_program_fails_if_it_drops_a_buffers_initial_value(tmp_path):
    model = Fn(lambda x, total: total.add_(x) * 2, total=torch.full((3,), 5.0))
    pt2 = export_to(tmp_path / "m.pt2", model, torch.randn(3))
    assert verify(pt2, compiled(pt2))["passed"]
    result = verify(pt2, lower_with_executorch(pt2))
    assert not result["passed"]
    assert "the weights were not compared: another compiler" in " ".join(result["notes"])


def test_compile_writes_nothing_that_fails(tmp_path):
    # Half precision overflows here.
    pt2 = export_to(tmp_path / "m.pt2", torch.nn.Linear(4, 4), torch.randn(2, 4))
    loud = export_to(tmp_path / "loud.pt2", lambda x: (x + 300).square(), torch.rand(2, 4))
    assert "passed" in ptec("compile", pt2, "--dtype", "f16", "--verify").stdout
    done = ptec("compile", loud, "--dtype", "f16", "--verify")
    assert (done.returncode, loud.with_suffix(".pte").exists()) == (1, False)
    assert "the first layer that departs" in done.stderr


def pair(tmp_path, make, *inputs):
    """An export, and the program of the same model with other weights."""
    first, second = (export_to(tmp_path / name, make(), *inputs) for name in ("first.pt2", "second.pt2"))
    return first, compiled(second)


def test_neither_zeros_nor_a_mask_hides_wrong_weights(tmp_path):
    assert not verify(*pair(tmp_path, lambda: torch.nn.Linear(16, 8, bias=False), torch.zeros(2, 16)))["passed"]
    masked = lambda: Fn(lambda x, layer: layer(x).masked_fill(torch.arange(8) == 0, -1e9), layer=torch.nn.Linear(4, 8))
    assert not verify(*pair(tmp_path, masked, torch.randn(2, 4)))["passed"]


def test_a_quantized_program_is_held_to_what_was_measured(tmp_path):
    model, x = torch.nn.Linear(64, 1000), torch.randn(4, 64)
    pte = compiled(export_to(tmp_path / "m.pt2", model, x), "--quantize", "int8-dynamic", "--verify")
    model.weight.data[:20] *= -1
    assert not verify(export_to(tmp_path / "other.pt2", model, x), pte)["passed"]


def test_integers_must_be_equal_and_outputs_near_zero_need_not(tmp_path):
    x, p = torch.randn(4, 32), torch.arange(100, 200)
    right, wrong = (export_to(tmp_path / f"{n}.pt2", lambda x, p, n=n: (x * 2, p + n), x, p) for n in (1, 2))
    assert not verify(right, compiled(wrong, "--dtype", "f16"))["passed"]
    layers = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.LayerNorm(32))
    centred = export_to(tmp_path / "m.pt2", Fn(lambda x, f: (y := f(x), y.mean(-1)), f=layers), x)
    assert verify(centred, compiled(centred))["passed"]


def test_a_program_cannot_excuse_itself(tmp_path):
    x = torch.randn(3)
    plain = export_to(tmp_path / "m.pt2", lambda x: x * 3, x)
    narrow = export_to(tmp_path / "narrow.pt2", lambda x: (x * 3).half().float(), x)
    adding = export_to(tmp_path / "adding.pt2", Fn(lambda x, total: total.add_(x) * 3, total=torch.zeros(3)), x)
    assert [verify(plain, compiled(other))["passed"] for other in (narrow, adding)] == [False, False]


def test_a_changed_half_precision_weight_is_found(tmp_path):
    model = torch.nn.Linear(32, 32)
    pt2 = export_to(tmp_path / "m.pt2", model, torch.randn(2, 32))
    model.weight.data[3, 3] += 0.001
    pte = compiled(export_to(tmp_path / "changed.pt2", model, torch.randn(2, 32)), "--dtype", "f16")
    result = verify(pt2, pte)
    assert (result["calls"][0]["outputs"][0]["passed"], result["weights"]) == (True, "different")


def test_a_changed_weight_that_no_input_reaches_is_found(tmp_path):
    model = torch.nn.Sequential(torch.nn.Embedding(50, 8), torch.nn.Linear(8, 8))
    pt2 = export_to(tmp_path / "m.pt2", model, torch.tensor([1, 2]))
    pte, row = compiled(pt2), model[0].weight[30].detach().numpy()
    pte.write_bytes(pte.read_bytes().replace(row.tobytes(), (-row).tobytes()))
    result = verify(pt2, pte)
    assert (result["calls"][0]["outputs"][0]["passed"], result["passed"]) == (True, False)
    assert result["departs"]["module"] == "0"


@pytest.mark.parametrize("layer", ["wide", "query", "key", "head"])
def test_the_layer_is_found_by_its_results_alone(net, tmp_path, layer):
    changed = copy.deepcopy(net[0])
    getattr(changed, layer).weight.data *= -1
    pte = compiled(export_to(tmp_path / "changed.pt2", changed, *INPUTS), "--quantize", "int8-weights")
    assert verify(net[1], pte)["departs"]["module"] == layer


@pytest.mark.parametrize(
    ("flags", "reason"),
    [(("--quantize", "int8-weights"), "quantized as int8-weights"), (("--skip-pass", "fold-affine"), "other options")],
)
def test_weights_in_another_form_pass_and_it_says_why_they_were_not_compared(net, flags, reason):
    pte = compiled(net[1], *flags)
    result = verify(net[1], pte)
    assert (result["passed"], result["weights"]) == (True, "not_compared")
    assert re.search(f"the weights were not compared: .*{reason}", ptec("verify", net[1], pte).stdout)


@pytest.mark.parametrize("flags", [(), ("--dtype", "f16"), ("--backend", "portable")])
def test_it_says_when_the_weights_were_compared(net, flags):
    assert "the weights were not compared" in ptec("compile", net[1], *flags, "--verify").stdout
    assert verify(net[1], net[1].with_suffix(".pte"))["weights"] == "equal"
