"""A decoder that is written out as Hugging Face's are, with a cache in buffers."""

import json

import pytest
import torch

from harness import Fn, census, check, export_to, ptec, run_on_stock_runtime

HEADS, SHARED, WIDTH, CONTEXT, WORDS = 6, 2, 16, 24, 64
LENGTH = torch.export.Dim("n", max=8)
SHAPES = ({1: LENGTH}, {0: LENGTH})


class Decoder(torch.nn.Module):
    def __init__(self, window=None):
        super().__init__()
        self.window, self.table = window, torch.nn.Embedding(WORDS, HEADS * WIDTH)
        self.q, self.k, self.v = (torch.nn.Linear(HEADS * WIDTH, n * WIDTH) for n in (HEADS, SHARED, SHARED))
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, SHARED, CONTEXT, WIDTH))

    def forward(self, tokens, positions):
        x, at = self.table(tokens), torch.arange(tokens.shape[1]) + positions[0]
        angles = at[:, None] * torch.linspace(0.1, 1, WIDTH // 2).repeat(2)
        turned = lambda y: (
            y * angles.cos() + torch.cat((-y[..., WIDTH // 2 :], y[..., : WIDTH // 2]), -1) * angles.sin()
        )
        repeated = lambda y: y[:, :, None].expand(1, SHARED, HEADS // SHARED, CONTEXT, WIDTH).flatten(1, 2)
        q, k, v = (layer(x).unflatten(-1, (-1, WIDTH)).transpose(1, 2) for layer in (self.q, self.k, self.v))
        self.keys.index_copy_(2, at, turned(k))
        self.values.index_copy_(2, at, v)
        mask = torch.arange(CONTEXT) <= at[:, None]
        if self.window:
            mask = mask & (torch.arange(CONTEXT) > at[:, None] - self.window)
        y = torch.nn.functional.scaled_dot_product_attention(
            turned(q), repeated(self.keys), repeated(self.values), mask
        )
        return torch.nn.functional.linear(x + y.transpose(1, 2).flatten(2), self.table.weight)


def calls(*spans):
    return [(torch.randint(WORDS, (1, end - start)), torch.arange(start, end)) for start, end in spans]


# The cache fills to its end, and then a new text starts over what is in it.
TEXT = calls((0, 5), (5, 6), (6, 14), (14, 22), (22, 23), (23, 24), (0, 2), (2, 3))
STEPS = calls(*((k, k + 1) for k in range(4)))


@pytest.mark.parametrize("window", [None, 4])
@pytest.mark.parametrize(("text", "shapes"), [(TEXT, SHAPES), (STEPS, None)])
def test_every_call_is_right(text, shapes, window):
    check(Decoder(window).requires_grad_(False), *text[0], more=text[1:], dynamic_shapes=shapes)


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return export_to(tmp_path_factory.mktemp("decoder") / "m.pt2", Decoder(), *TEXT[0], dynamic_shapes=SHAPES)


def test_its_parts_are_recognized(export):
    ops = json.loads(ptec("inspect", export, "--json").stdout)["ops"]
    assert (ops["rotary"], "expand" in ops, "neg" in ops) == (2, False, False)


def test_the_cache_is_updated_in_place_and_read_in_part(export):
    graph = ptec("compile", export, "--dump-after", "trim-attention").stderr
    assert f"f32[1,{SHARED},filled0,{WIDTH}]" in graph
    kernels = census(export.with_suffix(".pte")).kernels
    assert (kernels["aten::index_put_"], kernels["aten::clone"], kernels["aten::expand_copy"]) == (2, 0, 0)


def test_the_stock_runner_is_told_how_to_call_it(export):
    ptec("compile", export, "--constant", "get_eos_ids=2,7", "--constant", "get_max_seq_len=4")
    answer = lambda name: [x.item() for x in run_on_stock_runtime(export.with_suffix(".pte"), [[]], name)[0]]
    names = ("get_max_seq_len", "get_max_context_len", "get_eos_ids", "enable_dynamic_shape")
    assert [answer(name) for name in names] == [[4], [CONTEXT], [2, 7], [True]]


def test_a_tied_table_is_stored_once(tmp_path):
    table = torch.nn.Embedding(4096, 64)
    model = Fn(lambda tokens, table: torch.nn.functional.linear(table(tokens).tanh(), table.weight), table=table)
    pt2 = export_to(tmp_path / "m.pt2", model, torch.tensor([[1, 5, 9]]))
    for flags, weight_bytes in [((), 4096 * 64 * 4), (("--quantize", "8da4w"), 4096 * (32 + 4))]:
        assert ptec("compile", pt2, *flags, "--verify").returncode == 0
        assert weight_bytes < pt2.with_suffix(".pte").stat().st_size < weight_bytes + 8000


def test_an_export_gets_the_rewrites_of_its_cache_too(tmp_path):
    model = Decoder(window=4).requires_grad_(False)
    pt2 = export_to(tmp_path / "m.pt2", model, *TEXT[0], dynamic_shapes=SHAPES)
    report = json.loads(ptec("compile", pt2, "--json").stdout)
    assert report["text_runner"]["fails_at_end"]
    report = json.loads(ptec("compile", pt2, "--kv-cache", "f16", "--constant", "get_eos_ids=7", "--json").stdout)
    assert not report["text_runner"]["fails_at_end"]
    assert report["methods"][0]["kv_cache"] == {"dtype": "f16", "bytes": 2 * SHARED * 11 * WIDTH * 2, "windowed": 1}
    [[logits]] = run_on_stock_runtime(pt2.with_suffix(".pte"), calls((CONTEXT - 1, CONTEXT + 2)))
    assert logits.argmax(-1).tolist() == [[7, 7, 7]]
