"""What a language model's program keeps of its context, and what it does at the end of it."""

import json

import pytest
import torch

from checkpoints import compiled, edit_tensors, refusal, tiny_checkpoint
from harness import census, export_to, mismatch, ptec, run_on_engine, run_on_stock_runtime

CONTEXT, CHUNK, WINDOW, STOP = 64, 4, 5, 2
TOKENS = torch.randint(3, 96, (1, CONTEXT + 8), generator=torch.Generator().manual_seed(0))
# The cache fills to its end, and then a new text starts over what is in it.
SPANS = [(0, 3), (3, 4), *((k, k + 4) for k in range(4, 60, 4)), (60, 63), (63, 64), (0, 2), (2, 3)]
WINDOWED = {
    "mistral": ({}, 2),
    "gemma2": ({"head_dim": 16}, 1),
    "gemma3_text": ({"sliding_window_pattern": 2}, 1),
}


def report_of(folder, *flags):
    pte = compiled(folder, "--chunk", CHUNK, "--report", folder.with_suffix(".json"), *flags)
    return pte, json.loads(folder.with_suffix(".json").read_text())


def logits_of(pte, spans):
    calls = [[TOKENS[:, first:end].clone(), torch.tensor([first])] for first, end in spans]
    return [outputs[0] for outputs in run_on_stock_runtime(pte, calls)]


def assert_right(pte, model, spans=SPANS, floor_db=None):
    expected = model(TOKENS[:, :CONTEXT]).logits
    for (_, end), logits in zip(spans, logits_of(pte, spans), strict=True):
        assert mismatch(logits, expected[:, end - 1], floor_db) is None


def generate(model, *flags):
    done = ptec("generate", model, "--tokens", "5,6,7", "--stop", "0", "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [
        ((), "f32"),
        (("--kv-cache", "f16"), "f16"),
        (("--quantize", "8da4w"), "f16"),
        (("--quantize", "int8"), "f16"),
        (("--quantize", "8da4w", "--kv-cache", "f32"), "f32"),
    ],
)
def test_the_cache_is_f16_in_a_quantized_program_unless_the_flag_says_otherwise(tmp_path, flags, dtype):
    tiny_checkpoint(folder := tmp_path / "m", max_position_embeddings=2048)
    pte, report = report_of(folder, *flags)
    size = 2 * 2 * 2048 * 32 * {"f16": 2, "f32": 4}[dtype]
    assert report["methods"][0]["kv_cache"] == {"dtype": dtype, "bytes": size, "windowed": 0}
    assert size < census(pte).arena_bytes < size + 2**20 * 0.75


# 12 is no whole number of vectors.
@pytest.mark.parametrize("head_dim", [12, 64])
def test_an_f16_cache_is_nearly_exact_on_both_runtimes(tmp_path, head_dim):
    model = tiny_checkpoint(folder := tmp_path / "m", head_dim=head_dim)
    pte, _ = report_of(folder, "--kv-cache", "f16")
    assert_right(pte, model, floor_db=50)
    verified = json.loads(ptec("verify", folder, pte, "--chunk", CHUNK, "--json").stdout)
    assert (verified["passed"], verified["weights"]) == (True, "equal")
    exact = generate(folder, "--max-tokens", 20)["tokens"]
    assert generate(pte, "--max-tokens", 20)["tokens"] == exact
    assert generate(folder, "--max-tokens", 20, "--kv-cache", "f16")["tokens"] == exact


def test_the_engine_rounds_to_f16_as_pytorch_does(tmp_path):
    halves = torch.arange(0x7C01, dtype=torch.int16).view(torch.float16).float()
    ties = (halves[:-1] + halves[1:].clamp(max=65536)) / 2
    x = torch.cat(
        [halves, ties, ties.nextafter(halves[1:]), -ties.nextafter(halves[:-1]), torch.tensor([1e30, torch.nan])]
    )
    [[found]] = run_on_engine(export_to(tmp_path / "m.pt2", lambda x: x.half(), x), [[x]])
    torch.testing.assert_close(found, x.half(), rtol=0, atol=0, equal_nan=True)


def test_keys_and_values_beyond_f16_stay_finite(tmp_path):
    def enlarge(tensors):
        for name in ("k_proj", "v_proj"):
            tensors[f"model.layers.0.self_attn.{name}.weight"] *= 1e6

    tiny_checkpoint(folder := tmp_path / "m")
    edit_tensors(folder, enlarge)
    pte, report = report_of(folder, "--kv-cache", "f16")
    assert report["methods"][0]["kv_cache"]["dtype"] == "f16"
    assert all(logits.isfinite().all() for logits in logits_of(pte, SPANS[:3]))


def test_a_choice_of_cache_that_cannot_be_followed_is_refused(tmp_path):
    tiny_checkpoint(folder := tmp_path / "m")
    assert "cannot be made f32" in refusal(folder, "--dtype", "f16", "--kv-cache", "f32")
    assert "for a language model" in refusal(
        export_to(tmp_path / "r.pt2", torch.relu, torch.ones(2)), "--kv-cache", "f16"
    )
    assert "settled" in ptec("generate", compiled(folder), "--tokens", 1, "--kv-cache", "f16").stderr


@pytest.mark.parametrize("architecture", WINDOWED)
def test_a_sliding_layer_keeps_only_its_window(tmp_path, architecture):
    config, windowed = WINDOWED[architecture]
    model = tiny_checkpoint(folder := tmp_path / "m", architecture, sliding_window=WINDOW, **config)
    pte, report = report_of(folder)
    positions = windowed * (WINDOW + CHUNK - 1) + (2 - windowed) * CONTEXT
    assert report["methods"][0]["kv_cache"] == {"dtype": "f32", "bytes": positions * 2 * 32 * 4, "windowed": windowed}
    assert_right(pte, model)
    ours, whole = generate(pte), generate(folder)
    assert (ours["tokens"], ours["end"]) == (whole["tokens"], whole["end"])
    assert_right(report_of(folder, "--kv-cache", "f16")[0], model, floor_db=45)


@pytest.mark.parametrize("architecture", ["llama", "mistral"])
def test_a_call_past_the_end_gives_the_stop_token_and_spoils_nothing(tmp_path, architecture):
    model = tiny_checkpoint(
        folder := tmp_path / "m", architecture, **{"sliding_window": 9} if architecture == "mistral" else {}
    )
    pte, _ = report_of(folder)
    filled = [(k, k + 4) for k in range(0, 60, 4)] + [(60, 62)]
    *_, across, beyond, again = logits_of(pte, [*filled, (62, 66), (70, 71), (62, 64)])
    assert across.softmax(-1)[0, STOP] == beyond.softmax(-1)[0, STOP] == 1
    assert mismatch(again, model(TOKENS[:, :CONTEXT]).logits[:, -1]) is None


@pytest.mark.parametrize(("dropped", "reused"), [(CHUNK, 40 - CHUNK), (CHUNK + 1, 0), (20, 0)])
def test_a_ring_is_reused_only_if_it_still_has_the_window(tmp_path, dropped, reused):
    library = pytest.importorskip("ptec")
    tiny_checkpoint(folder := tmp_path / "m", "mistral", sliding_window=WINDOW)
    pte = compiled(folder, "--chunk", CHUNK)
    first = TOKENS[0, :40].tolist()
    second = [*first[:-dropped], 1, 1]
    model = library.LanguageModel(pte)
    model.generate(first, max_tokens=1, stop_tokens=[])
    result = model.generate(second, max_tokens=12, stop_tokens=[])
    assert result.reused_tokens == reused
    assert result.tokens == library.LanguageModel(folder).generate(second, max_tokens=12, stop_tokens=[]).tokens
