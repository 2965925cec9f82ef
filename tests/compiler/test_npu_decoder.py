"""Language models as prefill and decode on Qualcomm's emulator, driven by the example's host loop."""

import json
import multiprocessing
import runpy
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from checkpoints import tiny_checkpoint
from harness import ROOT, TIMEOUT_S, export_to, mismatch, ptec, run_on_stock_runtime
from stock import QNN_LIBS

EXAMPLE = ROOT / "examples/npu_llm/generate.py"
CONTEXT, CHUNK, VOCABULARY = 16, 4, 96
SIZES = ("--context", CONTEXT, "--chunk", CHUNK)
QNN = ("--backend", "qnn", "--qnn-libs", QNN_LIBS, "--optimization", 1)
TEXT = torch.randint(3, VOCABULARY, (CONTEXT,), generator=torch.Generator().manual_seed(1)).tolist()
# A whole chunk and a part of one, decode steps, and then a chunk whose padding lies past the context.
PIECES = (7, 1, 1, 4, 3)


def read_text(pte):
    """The logits after each piece, the caches, and their scales."""
    example = runpy.run_path(EXAMPLE)
    example["load_emulator"]()
    decoder = example["Decoder"](pte)
    # What an earlier text has left in the caches must not matter.
    decoder.read(TEXT[::-1])
    decoder.position = 0
    logits = [decoder.read(piece.tolist()).numpy() for piece in torch.tensor(TEXT).split(PIECES)]
    return logits, [cache.numpy() for cache in decoder.caches], decoder.constants("get_cache_scales")


def compile_decoder(model, pte, scheme, *flags):
    np.save(tokens := pte.with_suffix(".npy"), np.random.default_rng(0).integers(0, VOCABULARY, (8, CONTEXT)))
    done = ptec("compile", model, "-o", pte, *QNN, "--quantize", scheme, "--calibrate", tokens, "--json", *flags)
    assert done.returncode == 0, done.stderr
    methods = json.loads(done.stdout)["methods"]
    assert [(m["name"], m["delegate_calls"], m["fallbacks"]) for m in methods] == [
        ("prefill", 1, []),
        ("decode", 1, []),
    ]
    return pte


def check_logits(pte, expected, floor_db):
    """Reads the text in a process of its own, as the runtime may abort. Returns each cache with its scale."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        logits, caches, scales = pool.submit(read_text, pte).result(TIMEOUT_S)
    for actual, end in zip(logits, np.cumsum(PIECES), strict=True):
        assert not mismatch(torch.from_numpy(actual), expected[end - 1], floor_db)
    return [(torch.from_numpy(cache), scale) for cache, scale in zip(caches, scales, strict=True)]


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The folder, the model, and its program in 16a8w."""
    folder = tmp_path_factory.mktemp("llama")
    model = tiny_checkpoint(folder)
    return folder, model, compile_decoder(folder, folder / "npu.pte", "16a8w", *SIZES, "--no-weight-sharing")


def test_logits_and_caches_follow_the_float_model(llama):
    _, model, pte = llama
    expected = model(torch.tensor([TEXT]), use_cache=True)
    caches = check_logits(pte, expected.logits[0], 20)
    exact = [each for layer in expected.past_key_values.layers for each in (layer.keys.mT, layer.values)]
    for (cache, scale), reals in zip(caches, exact, strict=True):
        assert cache.dtype == torch.int16
        assert not mismatch(cache * scale, reals, 20)


def test_the_example_generates_until_the_context_is_full(llama):
    _, model, pte = llama
    prompt = TEXT[:11]
    command = [sys.executable, EXAMPLE, pte, "100", *map(str, prompt)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT_S)
    assert done.returncode == 0, done.stderr
    made = [int(token) for token in done.stdout.split("tokens:")[1].splitlines()[0].split()]
    assert len(made) == CONTEXT - len(prompt) + 1
    # Each is the float model's choice, or level with it to within the rounding, which is some 0.03 here.
    logits = model(torch.tensor([prompt + made[:-1]])).logits[0, len(prompt) - 1 :]
    assert (logits.amax(-1) - logits[range(len(made)), made]).max() < 0.1


def test_constants_describe_the_program(llama):
    expected = {"get_max_context_len": CONTEXT, "get_max_seq_len": CHUNK, "get_vocab_size": VOCABULARY}
    for name, value in (expected | {"get_n_layers": 2, "get_eos_ids": 2}).items():
        assert run_on_stock_runtime(llama[2], [[]], name) == [[value]]


def test_blocks_of_4_bits_cost_what_the_summary_says(llama, tmp_path):
    folder, model, _ = llama
    report = tmp_path / "m.json"
    pte = compile_decoder(folder, tmp_path / "m.pte", "16a4w-block", *SIZES, "--no-weight-sharing", "--report", report)
    promised = json.loads(report.read_text())["methods"][1]["quantization"]["outputs"][0]["snr_db"]
    # That is a mean over other tokens, and single positions lie a few dB to either side.
    check_logits(pte, model(torch.tensor([TEXT])).logits[0], promised - 6)
    assert promised > 10


def test_methods_share_their_weights(tmp_path):
    model = tiny_checkpoint(tmp_path, hidden_size=256, intermediate_size=1024, num_hidden_layers=1)
    shared, apart = (
        compile_decoder(tmp_path, tmp_path / f"{len(flags)}.pte", "16a4w-block", *SIZES, *flags).stat().st_size
        for flags in ((), ("--no-weight-sharing",))
    )
    assert apart - shared > 0.8 * model.num_parameters() / 2


def test_sliding_windows_in_fp16_with_all_logits(tmp_path):
    layers = ["sliding_attention", "full_attention"]
    model = tiny_checkpoint(tmp_path, "gemma3_text", sliding_window=3, layer_types=layers)
    pte = compile_decoder(tmp_path, tmp_path / "m.pte", "fp16", *SIZES, "--no-weight-sharing", "--all-logits")
    check_logits(pte, model(torch.tensor([TEXT])).logits[0], 35)


class Exported(nn.Module):
    """A decoder as exports have it, with a position for each token, repeated heads and a float mask."""

    def __init__(self, place=lambda positions: positions):
        super().__init__()
        self.place, self.table, self.qkv, self.head = place, nn.Embedding(96, 32), nn.Linear(32, 64), nn.Linear(32, 96)
        for name in ("keys", "values"):
            self.register_buffer(name, torch.zeros(1, 2, CONTEXT, 8))

    def forward(self, tokens, positions):
        x = self.table(tokens) + (positions[:, None] * torch.linspace(0, 1, 32)).sin()
        q, k, v = self.qkv(x).unflatten(-1, (8, 8)).transpose(1, 2).split((4, 2, 2), 1)
        k, v = self.keys.index_copy_(2, self.place(positions), k), self.values.index_copy_(2, positions, v)
        k, v = (each[:, :, None].expand(1, 2, 2, CONTEXT, 8).reshape(1, 4, CONTEXT, 8) for each in (k, v))
        mask = torch.where(torch.arange(CONTEXT) <= positions[:, None], 0.0, -torch.inf)
        return self.head(nn.functional.scaled_dot_product_attention(q, k, v, mask).transpose(1, 2).flatten(2))

    def save(self, path):
        n = Dim("n", max=CHUNK)
        return export_to(path, self, torch.tensor([[1, 2]]), torch.arange(2), dynamic_shapes=({1: n}, {0: n}))


def test_an_export_takes_the_same_route(tmp_path):
    model = Exported().requires_grad_(False)
    pte = compile_decoder(model.save(tmp_path / "m.pt2"), tmp_path / "m.pte", "16a8w", "--no-weight-sharing")
    check_logits(pte, model(torch.tensor([TEXT]), torch.arange(CONTEXT))[0], 20)


def test_a_cache_in_another_order_is_refused(tmp_path):
    done = ptec("compile", Exported(lambda positions: CONTEXT - 1 - positions).save(tmp_path / "m.pt2"), *QNN)
    assert done.returncode == 1
    assert "does not write at the tokens' positions" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--quantize", "16a8w"), "add --calibrate with a .npy file of tokens"),
        (("--verify",), "--verify cannot call"),
        (("--io", "channels-last"), "leave --io out"),
    ],
)
def test_refusals(llama, tmp_path, flags, message):
    done = ptec("compile", llama[0], "-o", tmp_path / "m.pte", *QNN, *flags)
    assert done.returncode == 1
    assert message in done.stderr
