"""Language models for the NPU, on Qualcomm's emulator, driven strictly as Qualcomm's runner drives them."""

import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from checkpoints import tiny_checkpoint
from harness import TIMEOUT_S, export_to, mismatch, ptec
from qualcomm_runner import DTYPES, Runner
from stock import QNN_LIBS

CONTEXT, CHUNK, VOCABULARY = 24, 4, 96
SIZES = ("--context", CONTEXT, "--chunk", CHUNK)
LIBS = ("--qnn-libs", QNN_LIBS)
QNN = ("--backend", "qnn", *LIBS, "--optimization", 1)
TEXT = torch.randint(3, VOCABULARY, (CONTEXT - 1,), generator=torch.Generator().manual_seed(1)).tolist()
# Two whole chunks, and a part of one.
PROMPT = TEXT[:11]
WINDOWED = {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}


def in_own_process(function, *arguments):
    """The runtime may abort."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(function, *arguments).result(TIMEOUT_S)


def read_text(pte):
    """Two turns of a chat, of which the second ends with the context. Also gives the type of the caches."""
    runner = Runner(pte)
    assert not runner.prefill.copies_inputs and not runner.decode.copies_inputs
    logits = [runner.read(TEXT[:11]), *map(runner.step, TEXT[11:14]), runner.read(TEXT[14:20])]
    return torch.cat([*logits, *map(runner.step, TEXT[20:])]).numpy(), runner.decode.cache


def answer(pte):
    runner = Runner(pte)
    tokens = [int(runner.read(PROMPT)[-1].argmax())]
    while runner.stored < CONTEXT - 1:
        tokens.append(int(runner.step(tokens[-1]).argmax()))
    return tokens


def zero_inputs(pte):
    meta = Runner(pte).prefill.method.metadata
    ports = map(meta.input_tensor_meta, range(meta.num_inputs()))
    return [torch.zeros(port.sizes(), dtype=DTYPES[port.dtype()]).numpy() for port in ports]


def greedy(model):
    text = torch.tensor([PROMPT])
    while text.shape[1] < CONTEXT:
        text = torch.cat([text, model(text).logits[:, -1:].argmax(-1)], 1)
    return text[0, len(PROMPT) :].tolist()


def compile_decoder(model, pte, scheme, *flags, contexts=1, shared=False):
    sharing = () if shared else ("--no-weight-sharing",)
    done = ptec("compile", model, "-o", pte, *QNN, "--quantize", scheme, "--json", *sharing, *flags)
    assert done.returncode == 0, done.stderr
    methods = json.loads(done.stdout)["methods"]
    assert [(m["name"], m["delegate_calls"], m["fallbacks"]) for m in methods] == [
        ("prefill_forward", contexts, []),
        ("kv_forward", contexts, []),
    ]
    return methods[1]["quantization"]


def check_logits(pte, expected, floor_db):
    """Returns the type of the caches."""
    logits, cache = in_own_process(read_text, pte)
    assert not mismatch(torch.from_numpy(logits), expected, floor_db)
    return cache


def logits_of(model):
    return model(torch.tensor([TEXT])).logits[0]


def succeed(*arguments):
    done = ptec(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture(scope="module")
def llama(tmp_path_factory):
    """The folder, the model, and its program in 16a8w."""
    folder = tmp_path_factory.mktemp("llama")
    model = tiny_checkpoint(folder)
    compile_decoder(folder, folder / "npu.pte", "16a8w", *SIZES, "--kv-cache", "u16")
    return folder, model, folder / "npu.pte"


@pytest.mark.parametrize(("family", "config"), [("llama", {}), ("gemma3_text", WINDOWED)])
def test_fp16_gives_the_float_models_tokens(tmp_path, family, config):
    model = tiny_checkpoint(tmp_path, family, **config)
    compile_decoder(tmp_path, pte := tmp_path / "m.pte", "fp16", *SIZES)
    assert in_own_process(answer, pte) == greedy(model)
    assert check_logits(pte, logits_of(model), 35) == torch.float32
    made = succeed("generate", pte, *LIBS, "--tokens", ",".join(map(str, PROMPT)), "--stop", 0)
    assert (made["tokens"], made["end"]) == (greedy(model), "context")


def test_16a8w_follows_the_float_model(llama):
    _, model, pte = llama
    assert check_logits(pte, logits_of(model), 25) == torch.uint16


def test_16a8w_follows_a_sliding_window(tmp_path):
    model = tiny_checkpoint(tmp_path, "mistral", sliding_window=5)
    compile_decoder(tmp_path, tmp_path / "m.pte", "16a8w", *SIZES, "--kv-cache", "u16")
    check_logits(tmp_path / "m.pte", logits_of(model), 25)


def test_the_engine_and_the_emulator_give_one_perplexity(llama, tmp_path):
    folder, model, pte = llama
    np.save(text := tmp_path / "text.npy", TEXT)
    emulated = succeed("perplexity", pte, text, *LIBS)["perplexity"]
    modelled = succeed("perplexity", folder, text, *SIZES, "--quantize", "16a8w", "--kv-cache", "u16")
    assert emulated == pytest.approx(modelled["quantized_perplexity"], rel=0.003)
    assert emulated == pytest.approx(model(x := torch.tensor([TEXT]), labels=x).loss.exp().item(), rel=0.03)


@pytest.mark.parametrize(("scheme", "cache"), [("16a8w", "u8"), ("16a4w", "u16"), ("16a4w-block", "u16")])
def test_fewer_bits_cost_what_the_summary_says(llama, tmp_path, scheme, cache):
    folder, model, _ = llama
    cost = compile_decoder(folder, pte := tmp_path / "m.pte", scheme, *SIZES, "--kv-cache", cache)
    promised = cost["outputs"][0]["snr_db"]
    # That is from other tokens, and so few positions lie a few dB to either side.
    assert check_logits(pte, logits_of(model), promised - 4) == {"u8": torch.uint8, "u16": torch.uint16}[cache]
    assert promised > 10
    assert any("raised" in layer["reason"] for layer in cost["layers"]) == ("4w" in scheme)


def test_a_huge_channel_costs_the_others_little(tmp_path):
    model = tiny_checkpoint(tmp_path / "model", hidden_size=192, tie_word_embeddings=False)
    # As with a trained model's first token.
    model.model.embed_tokens.weight.data[1, 7] = 2000
    model.save_pretrained(tmp_path / "model")
    np.save(text := tmp_path / "text.npy", [1, *TEXT])
    flags = "perplexity", tmp_path / "model", text, *SIZES, "--quantize", "16a8w", "--calibrate", text
    flags += "--min-snr", -99
    assert succeed(*flags)["kl_divergence"] < succeed(*flags, "--without", "rotation")["kl_divergence"] / 10


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """Its weights outweigh all else in a program."""
    folder = tmp_path_factory.mktemp("wide")
    return folder, tiny_checkpoint(folder, hidden_size=256, intermediate_size=1024)


def test_methods_share_their_weights_and_blocks_are_small(wide, tmp_path):
    folder, model = wide
    flags = *SIZES, "--no-check", "--min-snr", -99
    compile_decoder(folder, apart := tmp_path / "apart.pte", "16a4w-block", *flags)
    compile_decoder(folder, shared := tmp_path / "shared.pte", "16a4w-block", *flags, shared=True)
    assert 0.4 < (apart.stat().st_size - shared.stat().st_size) / model.num_parameters() < 0.7
    np.savez(inputs := tmp_path / "inputs.npz", *in_own_process(zero_inputs, apart))
    for command in (("run", inputs), ("run", inputs, "--on", "executorch"), ("generate", "--tokens", "1,2")):
        done = ptec(command[0], shared, *LIBS, *command[1:])
        assert (done.returncode, "compile it with --no-weight-sharing" in done.stderr) == (1, True), done.stderr


def test_a_large_model_is_cut_into_contexts(wide, tmp_path):
    folder, _ = wide
    flags = *SIZES, "--no-check"
    compile_decoder(folder, whole := tmp_path / "whole.pte", "16a8w", *flags)
    compile_decoder(folder, cut := tmp_path / "cut.pte", "16a8w", *flags, "--context-limit", 6_500_000, contexts=3)
    assert in_own_process(answer, cut) == in_own_process(answer, whole)


def test_a_context_past_the_limit_is_refused(tmp_path):
    model = export_to(tmp_path / "m.pt2", nn.Linear(512, 512), torch.randn(1, 512))
    done = ptec("compile", model, *QNN, "--context-limit", 400_000)
    assert (done.returncode, "a device loads at most 400" in done.stderr) == (1, True)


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
    np.save(text := tmp_path / "text.npy", np.random.default_rng(0).integers(0, VOCABULARY, (4, CONTEXT)))
    compile_decoder(model.save(tmp_path / "m.pt2"), tmp_path / "m.pte", "16a8w", "--calibrate", text)
    check_logits(tmp_path / "m.pte", model(torch.tensor([TEXT]), torch.arange(len(TEXT)))[0], 25)
    measured = succeed("perplexity", tmp_path / "m.pt2", text, "--quantize", "16a8w")
    assert measured["quantized_perplexity"] == pytest.approx(measured["perplexity"], rel=0.01)


def test_a_cache_in_another_order_is_refused(tmp_path):
    done = ptec("compile", Exported(lambda positions: CONTEXT - 1 - positions).save(tmp_path / "m.pt2"), *QNN)
    assert done.returncode == 1
    assert "does not write at the tokens' positions" in done.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--quantize", "16a8w", "--without", "self-calibration"), "add --calibrate"),
        (("--context", 16, "--chunk", 16), "give --chunk 8 or less"),
        (("--quantize", "16a8w", "--kv-cache", "f16"), "of u8 or u16 if quantized"),
        (("--quantize", "16a8w", "--kv-cache", "u16", "--keep-cpu", "*self_attn*"), "only the NPU takes u16"),
        (("--verify",), "--verify cannot call"),
        (("--io", "channels-last"), "leave --io out"),
    ],
)
def test_refusals(llama, tmp_path, flags, message):
    done = ptec("compile", llama[0], "-o", tmp_path / "m.pte", *QNN, *flags)
    assert done.returncode == 1
    assert message in done.stderr
