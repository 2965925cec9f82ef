"""A language model that writes its own calibration text, and the techniques that are for such models."""

import json
import os

import pytest
import torch

import ptec as library
from checkpoints import tiny_checkpoint
from harness import ptec, run_on_stock_runtime
from tiny_text import tiny_tokenizer

VOCABULARY, WIDTH, CONTEXT = 512, 128, 64


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """As in a trained model, a few channels are loud, and the table's rows have much in common."""
    folder = tmp_path_factory.mktemp("own_text") / "model"
    model = tiny_checkpoint(folder, vocab_size=VOCABULARY, hidden_size=WIDTH, tie_word_embeddings=True)
    torch.manual_seed(0)
    with torch.no_grad():
        for name, weight in model.named_parameters():
            if name.endswith("layernorm.weight"):
                weight[::32] *= 8
        model.lm_head.weight[:, ::32] += 8 * model.lm_head.weight.std()
    model.save_pretrained(folder)
    return folder, model


def compile_to(output, folder, *flags, **how):
    sizes = "--context", CONTEXT, "--all-logits"
    done = ptec("compile", folder, "-o", output, "--report", output.with_suffix(".json"), *sizes, *flags, **how)
    assert done.returncode == 0, done.stderr
    return done, json.loads(output.with_suffix(".json").read_text())["methods"][0]["quantization"]


def divergence(tiny, tmp_path, *flags):
    """From transformers, on the stock runtime, for tokens that calibration has not seen."""
    folder, model = tiny
    compile_to(tmp_path / "m.pte", folder, *flags)
    texts = torch.randint(VOCABULARY, (4, 1, CONTEXT), generator=torch.Generator().manual_seed(1))
    calls = run_on_stock_runtime(tmp_path / "m.pte", [[text, torch.tensor([0])] for text in texts])
    exact = model(texts[:, 0]).logits.log_softmax(-1)
    quantized = torch.cat([outputs[0] for outputs in calls]).log_softmax(-1)
    return (exact.exp() * (exact - quantized)).sum(-1).mean().item()


@pytest.mark.parametrize("scheme", ["8da4w", "int8"])
def test_its_own_text_lowers_the_divergence(tiny, tmp_path, scheme):
    quick = divergence(tiny, tmp_path, "--quantize", scheme, "--without", "self-calibration")
    assert divergence(tiny, tmp_path, "--quantize", scheme) < 0.7 * quick


def test_rotating_the_head_lowers_the_divergence_and_keeps_one_table(tiny, tmp_path):
    flags = "--quantize", "int8", "--keep-float", "model.layers", "--without", "self-calibration"
    plain = divergence(tiny, tmp_path, *flags, "--without", "rotation")
    size = (tmp_path / "m.pte").stat().st_size
    assert divergence(tiny, tmp_path, *flags) < 0.7 * plain
    assert (tmp_path / "m.pte").stat().st_size < size + VOCABULARY * WIDTH / 2


def test_the_program_is_the_same_on_any_number_of_cpus(tiny, tmp_path):
    one_cpu = {min(os.sched_getaffinity(0))}
    compile_to(
        tmp_path / "one.pte", tiny[0], "--quantize", "8da4w", preexec_fn=lambda: os.sched_setaffinity(0, one_cpu)
    )
    done, report = compile_to(tmp_path / "all.pte", tiny[0], "--quantize", "8da4w")
    assert (tmp_path / "one.pte").read_bytes() == (tmp_path / "all.pte").read_bytes()
    assert (report["own_tokens"], report["calibration_samples"], report["basis"]) == (32 * CONTEXT, 0, "unseen")
    assert "tokens of its own text\n" in done.stdout


def test_fixed_ranges_come_from_its_own_text_too(tiny, tmp_path):
    made_up = divergence(tiny, tmp_path, "--quantize", "int8-static", "--without", "self-calibration", "--min-snr", -99)
    assert divergence(tiny, tmp_path, "--quantize", "int8-static", "--min-snr", -99) < 0.7 * made_up


def test_saved_statistics_give_the_same_program(tiny, tmp_path):
    compile_to(tmp_path / "a.pte", tiny[0], "--quantize", "8da4w", "--save-statistics", tmp_path / "kept")
    _, report = compile_to(tmp_path / "b.pte", tiny[0], "--quantize", "8da4w", "--statistics", tmp_path / "kept")
    assert report["own_tokens"] == 32 * CONTEXT
    calls = [[torch.arange(8)[None], torch.tensor([0])]]
    first, second = (run_on_stock_runtime(tmp_path / name, calls)[0][0] for name in ("a.pte", "b.pte"))
    assert torch.equal(first, second)


def test_more_bytes_buy_a_lower_divergence(tiny, tmp_path):
    last = divergence(tiny, tmp_path, "--quantize", "8da4w")
    least = (tmp_path / "m.pte").stat().st_size
    for limit in (int(1.3 * least), int(1.7 * least)):
        now = divergence(tiny, tmp_path, "--quantize", "8da4w", "--max-size", limit)
        assert (tmp_path / "m.pte").stat().st_size <= limit
        assert now < 0.8 * last
        last = now


def test_a_size_is_not_filled_by_made_up_tokens(tiny, tmp_path):
    flags = "--quantize", "8da4w", "--without", "self-calibration", "--max-size", "1GB"
    done = ptec("compile", tiny[0], "-o", tmp_path / "m.pte", *flags)
    assert (done.returncode, "add --calibrate" in done.stderr) == (1, True)


def test_half_of_the_texts_go_through_the_chat_template(tmp_path):
    tiny_checkpoint(tmp_path / "model", vocab_size=VOCABULARY)
    tiny_tokenizer(tmp_path / "model")
    done, _ = compile_to(tmp_path / "m.pte", tmp_path / "model", "--quantize", "8da4w")
    assert "tokens of its own text and chats" in done.stdout
    library.compile(tmp_path / "model", tmp_path / "same.pte", quantize="8da4w", context=CONTEXT, all_logits=True)
    assert (tmp_path / "m.pte").read_bytes() == (tmp_path / "same.pte").read_bytes()
