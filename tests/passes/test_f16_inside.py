"""--dtype f16-inside."""

import json

import pytest
import torch
from torch import nn

from harness import Fn, check, check_export, export_to, ptec

FLAGS = ["--dtype", "f16-inside"]


@pytest.mark.parametrize("saved", [torch.float32, torch.float16, torch.bfloat16])
def test_it_takes_and_gives_f32_and_stores_halves(tmp_path, saved):
    net, x = nn.Sequential(nn.Linear(128, 256), nn.GELU(), nn.Linear(256, 8)).to(saved), torch.randn(3, 128)
    pt2 = export_to(tmp_path / "m.pt2", net, x.to(saved))
    check_export(pt2, [[x]], [[net.float()(x).detach()]], FLAGS, ("xnnpack", "portable"), delegated=True, floor_db=50)
    pte = tmp_path / "xnnpack.pte"
    assert pte.stat().st_size < 2.2 * sum(weight.numel() for weight in net.parameters())
    if saved == torch.float32:
        verdict = json.loads(ptec("verify", pt2, pte, "--json").stdout)
        assert verdict["passed"] and verdict["weights"] == "equal"


def test_with_state_integers_and_an_input_that_is_updated():
    def body(x, count, total):
        total.add_(x.mul_(2))
        return total * 3, count + 1

    calls = [(torch.randn(40), torch.tensor(70000 + k)) for k in range(3)]
    net = Fn(body, total=torch.randn(40))
    check(net, *calls[0], more=calls[1:], flags=FLAGS, routes=("xnnpack", "portable"), floor_db=50)


def test_what_stays_in_f32_is_not_rounded_on_its_way_in_or_out():
    check(lambda x, at: ((x * x).sum(-1), at * 0.5), torch.randn(4, 8) * 1e3, torch.arange(4) + 200001, flags=FLAGS)
