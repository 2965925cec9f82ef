"""Quantizing language models, and measuring what it costs."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from checkpoints import tiny_checkpoint
from harness import export_to, ptec, run_on_stock_runtime

VOCABULARY, WIDTH, WINDOW = 2048, 128, 24


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    folder = tmp_path_factory.mktemp("decoder")
    model = tiny_checkpoint(folder / "model", vocab_size=VOCABULARY, hidden_size=WIDTH, tie_word_embeddings=True)
    # Texts of few different tokens, so that there is something for calibration to learn.
    random = np.random.default_rng(0)
    tokens = random.integers(16, size=4 * WINDOW - 6)
    np.save(folder / "text.npy", tokens.astype(np.int32))
    np.savez(folder / "other.npz", random.integers(16, size=333), random.integers(16, size=70))
    paths = {"path": folder / "model", "text": folder / "text.npy", "other": folder / "other.npz"}
    return SimpleNamespace(model=model, tokens=torch.from_numpy(tokens), **paths)


def measure(model, text, *flags):
    done = ptec("perplexity", model, text, "--window", WINDOW, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def compile_to(output, model, *flags):
    done = ptec("compile", model, "-o", output, "--report", output.with_suffix(".json"), *flags)
    assert done.returncode == 0, done.stderr
    return done, json.loads(output.with_suffix(".json").read_text())["methods"][0]["quantization"]


def windows(tiny):
    return tiny.tokens[None, :-1].split(WINDOW, 1)


def float_logs(tiny):
    return torch.cat([tiny.model(window).logits[0] for window in windows(tiny)]).log_softmax(-1)


def perplexity(logs, tiny):
    return torch.nn.functional.nll_loss(logs, tiny.tokens[1:]).exp().item()


@pytest.mark.parametrize("flags", [(), ("--chunk", 7)])
def test_perplexity_is_that_of_transformers(tiny, flags):
    result = measure(tiny.path, tiny.text, *flags)
    assert result["perplexity"] == pytest.approx(perplexity(float_logs(tiny), tiny), rel=1e-4)
    assert (result["tokens"], result["scheme"], result["kl_divergence"]) == (len(tiny.tokens) - 1, None, None)


@pytest.mark.parametrize("flags", [(), ("--all-logits",)])
def test_perplexity_of_a_program(tiny, tmp_path, flags):
    compile_to(tmp_path / "m.pte", tiny.path, *flags)
    expected = perplexity(float_logs(tiny), tiny)
    assert measure(tmp_path / "m.pte", tiny.text)["perplexity"] == pytest.approx(expected, rel=1e-4)


def test_a_schemes_figures_are_those_of_its_program_on_the_stock_runtime(tiny, tmp_path):
    compile_to(tmp_path / "m.pte", tiny.path, "--quantize", "8da4w", "--all-logits")
    calls = run_on_stock_runtime(tmp_path / "m.pte", [[window, torch.tensor([0])] for window in windows(tiny)])
    exact, quantized = float_logs(tiny), torch.cat([outputs[0][0] for outputs in calls]).log_softmax(-1)
    result = measure(tiny.path, tiny.text, "--quantize", "8da4w")
    # Activations that lie between two levels may round either way.
    assert result["quantized_perplexity"] == pytest.approx(perplexity(quantized, tiny), rel=0.01)
    assert result["kl_divergence"] == pytest.approx((exact.exp() * (exact - quantized)).sum(1).mean().item(), rel=0.05)
    assert result["top1_agreement"] == pytest.approx((exact.argmax(1) == quantized.argmax(1)).numpy().mean(), abs=0.06)


def test_calibrating_on_texts_lowers_the_divergence(tiny, tmp_path):
    """On the fixture's short texts, the last bit of one kernel's results moves the ratio by a fifth."""
    random, text, other = np.random.default_rng(1), tmp_path / "text.npy", tmp_path / "other.npy"
    np.save(text, random.integers(4, size=50 * WINDOW))
    np.save(other, random.integers(4, size=(100, WINDOW)))
    flags = tiny.path, text, "--quantize", "8da4w"
    assert measure(*flags, "--calibrate", other)["kl_divergence"] < 0.75 * measure(*flags)["kl_divergence"]


def test_a_tied_head_learns_from_every_position_though_it_computes_one(tiny, tmp_path):
    def head_snr(*flags):
        texts = "--calibrate", tiny.other, "--evaluate", tiny.other
        _, report = compile_to(tmp_path / "m.pte", tiny.path, "--quantize", "8da4w", *texts, *flags)
        return next(layer["snr_db"] for layer in report["layers"] if layer["module"] == "lm_head")

    assert head_snr() > head_snr("--without", "error-compensation") + 1.5


def test_each_window_of_calibration_starts_afresh(tiny, tmp_path):
    text = np.random.default_rng(1).integers(VOCABULARY, size=128)
    for name, array in {"one": text, "rows": text.reshape(2, 64)}.items():
        np.save(tmp_path / f"{name}.npy", array)
        flags = "--quantize", "int8-static", "--context", 64, "--chunk", 16, "--calibrate", tmp_path / f"{name}.npy"
        assert compile_to(tmp_path / f"{name}.pte", tiny.path, *flags)[1]["calibration_samples"] == 8
    assert (tmp_path / "one.pte").read_bytes() == (tmp_path / "rows.pte").read_bytes()


def test_a_tied_table_follows_a_more_precise_head(tiny, tmp_path):
    _, report = compile_to(tmp_path / "m.pte", tiny.path, "--quantize", "8da4w", "--layer", "lm_head=int8-dynamic")
    table = next(layer for layer in report["layers"] if layer["module"] == "model.embed_tokens")
    assert table["precision"] == "8-bit weights, float activations"


def test_the_tables_of_rotary_angles_stay_in_float(tmp_path):
    tiny_checkpoint(tmp_path / "model", max_position_embeddings=1024)
    _, report = compile_to(tmp_path / "m.pte", tmp_path / "model", "--quantize", "8da4w", "--context", 1024)
    tables = [layer["module"] for layer in report["layers"] if layer["op"] == "aten.embedding.default"]
    assert tables == ["model.embed_tokens"]


def test_only_a_small_decoder_is_run_without_samples(tiny, tmp_path):
    _, report = compile_to(tmp_path / "m.pte", tiny.path, "--quantize", "int8")
    assert (report["calibration_samples"], report["measured_samples"], report["warnings"]) == (0, 4, [])
    tiny_checkpoint(tmp_path / "large", vocab_size=160_000, tie_word_embeddings=True)
    done, report = compile_to(tmp_path / "m.pte", tmp_path / "large", "--quantize", "8da4w")
    assert (report["calibration_samples"], report["measured_samples"], report["outputs"]) == (0, 0, [])
    assert "ptec perplexity" in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("tokens", "message"),
    [
        (np.array([1, VOCABULARY]), f"token {VOCABULARY} is outside"),
        (np.array([-1, 2]), "at index 0"),
        (np.ones(4, np.float32), "not an array of tokens"),
        (np.ones((3, 0), np.int64), "token"),
    ],
)
def test_a_bad_text_is_refused(tiny, tmp_path, tokens, message):
    np.save(bad := tmp_path / "bad.npy", tokens)
    calibrating = "compile", tiny.path, "-o", tmp_path / "m.pte", "--quantize", "8da4w", "--calibrate", bad
    for done in (ptec("perplexity", tiny.path, bad), ptec(*calibrating)):
        assert done.returncode == 1
        assert message in done.stderr


def test_what_cannot_be_measured_is_refused(tiny, tmp_path):
    done = ptec("perplexity", export_to(tmp_path / "m.pt2", torch.relu, torch.ones(2)), tiny.text)
    assert (done.returncode, "not a language model" in done.stderr) == (1, True)
    done = ptec("perplexity", tiny.path, tiny.text, "--context", 16, "--window", 17)
    assert (done.returncode, "at most 16" in done.stderr) == (1, True)
