"""Whisper and T5 beside transformers, on the stock runtime with its weight cache on."""

import json
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file

from harness import mismatch, ptec
from sample_files import outputs_of
from stock import RUNTIMES, CallError
from tiny_speech import END, FRAMES, START, clips, features, tiny_t5, tiny_whisper, wave


def succeed(*words):
    done = ptec(*words)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def refusal(*words):
    done = ptec(*words)
    assert done.returncode == 1, done.stderr
    return done.stderr


def assert_calls(pte, calls, floor_db=None):
    """Each is a method, its inputs and what it should give. They are made in turn on one instance."""
    for runtime in RUNTIMES:
        results = runtime.session([pte], [(0, method, inputs) for method, inputs, _ in calls])
        for k, (result, (method, _, expected)) in enumerate(zip(results, calls, strict=True)):
            assert not isinstance(result, CallError), result
            assert not (fault := mismatch(result[0], expected, floor_db)), f"on {runtime}, call {k}, {method}, {fault}"


def stepwise(tokens, hidden, logits):
    return [
        ("text_decoder", [tokens[:, k : k + 1], hidden, torch.tensor([k])], logits[:, k : k + 1])
        for k in range(tokens.shape[1])
    ]


def whisper_calls(model):
    calls = []
    # The second clip is shorter in sound and in text, so that anything left from the first would show.
    for seed, seconds, chunks in ((0, 1.0, (4, 1, 16, 3)), (1, 0.3, (1, 5, 2))):
        samples = wave(seconds, seed)
        mel = features(samples, model.config.num_mel_bins)
        tokens = torch.randint(model.config.vocab_size, (1, sum(chunks)))
        result = model(mel, decoder_input_ids=tokens)
        hidden = result.encoder_last_hidden_state
        calls += [("encoder", [mel], hidden), ("encode", [torch.from_numpy(samples)], hidden)]
        calls += stepwise(tokens, hidden, result.logits)
        for positions in torch.arange(sum(chunks)).split(chunks):
            calls.append(("decode", [tokens[:, positions], positions, hidden], result.logits[:, positions]))
    return calls


def t5_calls(model):
    calls = []
    for source, target in ((40, 24), (1, 3), (7, 9)):
        ids, tokens = torch.randint(96, (1, source)), torch.randint(96, (1, target))
        result = model(ids, decoder_input_ids=tokens)
        hidden = result.encoder_last_hidden_state
        calls += [("encoder", [ids], hidden), *stepwise(tokens, hidden, result.logits)]
    return calls


def constants(pte, *names):
    return dict(zip(names, RUNTIMES[-1].session([pte], [(0, name, []) for name in names]), strict=True))


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    return folder, tiny_whisper(folder)


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    return folder, tiny_t5(folder)


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        ({}, ()),
        ({"num_mel_bins": 128, "tie_word_embeddings": False, "activation_function": "relu"}, ()),
        ({"scale_embedding": True}, ("--backend", "portable")),
    ],
)
def test_whisper_is_transformers_over_two_clips(tmp_path, config, flags):
    model = tiny_whisper(tmp_path, **config)
    succeed("compile", tmp_path, "-o", pte := tmp_path / "a.pte", "--verify", *flags)
    assert_calls(pte, whisper_calls(model))


@pytest.mark.parametrize(
    ("config", "flags"),
    [
        ({}, ()),
        ({"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}, ("--chunk", 40, "--context", 24)),
        ({"feed_forward_proj": "gated-silu"}, ("--backend", "portable", "--chunk", 64)),
    ],
)
def test_t5_is_transformers_over_three_texts(tmp_path, config, flags):
    model = tiny_t5(tmp_path, **config)
    succeed("compile", tmp_path, "-o", pte := tmp_path / "a.pte", "--verify", *flags)
    assert_calls(pte, t5_calls(model))


def test_the_runners_constants(whisper, t5, tmp_path):
    names = ("decoder_start_token_id", "get_eos_id", "get_eos_ids", "get_max_seq_len")
    succeed("compile", whisper[0], "-o", pte := tmp_path / "a.pte")
    assert list(constants(pte, *names).values()) == [[START], [END], [END], [24]]
    succeed("compile", t5[0], "-o", pte, "--chunk", 30, "--context", 20)
    assert list(constants(pte, *names, "max_hidden_seq_length").values()) == [[0], [1], [1], [20], [30]]


def test_only_a_call_at_position_0_projects_all_frames(whisper, tmp_path):
    succeed("compile", whisper[0], "-o", pte := tmp_path / "a.pte")
    first, (method, (token, hidden, position), logits) = whisper_calls(whisper[1])[2:4]
    blanked = hidden * (torch.arange(FRAMES) == 0)[:, None]
    assert_calls(pte, [first, (method, [token, blanked, position], logits)])


def test_a_call_past_the_context_fails(whisper, t5, tmp_path):
    for folder, frames in ((whisper[0], FRAMES), (t5[0], 3)):
        succeed("compile", folder, "-o", pte := tmp_path / "a.pte", "--context", 8)
        with pytest.raises(CallError):
            RUNTIMES[-1].run(pte, [[torch.tensor([[1]]), torch.ones(1, frames, 64), torch.tensor([8])]], "text_decoder")


@pytest.mark.parametrize(
    ("scheme", "calibrated", "floor_db"),
    [(None, False, None), ("int8", False, 25), ("int8", True, 25), ("8da4w", True, 8), ("int8-static", True, 12)],
)
def test_whispers_four_methods_store_their_weights_once(whisper, tmp_path, scheme, calibrated, floor_db):
    folder, model = whisper
    flags = ("--quantize", scheme) if scheme else ()
    flags += ("--calibrate", clips(tmp_path / "clips", 6)) if calibrated else ()
    weights = {}
    for name, sources in (("all", [folder]), ("two", [f"encode={folder}", f"decode={folder}"])):
        ptd = tmp_path / f"{name}.ptd"
        succeed("compile", *sources, "-o", ptd.with_suffix(".pte"), "--weights", ptd, *flags)
        weights[name] = ptd.stat().st_size
    # The smallest layer has 4096 weights.
    assert weights["all"] - weights["two"] < 2048
    succeed("compile", folder, "-o", pte := tmp_path / "a.pte", "--verify", *flags)
    assert_calls(pte, whisper_calls(model), floor_db)


def test_t5_in_int8(t5, tmp_path):
    succeed("compile", t5[0], "-o", pte := tmp_path / "a.pte", "--quantize", "int8", "--verify")
    assert_calls(pte, t5_calls(t5[1]), floor_db=22)


def test_the_log_mel_stays_exact_when_quantized(whisper, tmp_path):
    # Half of the sound is 70 dB down, where a rounded spectrum would show.
    samples = wave(1.0) * (torch.arange(16000) < 8000).clamp(min=3e-4).numpy()
    succeed("compile", whisper[0], "-o", pte := tmp_path / "a.pte", "--quantize", "int8-weights")
    [[hidden]] = RUNTIMES[-1].run(pte, [[features(samples)]], "encoder")
    assert_calls(pte, [("encode", [torch.from_numpy(samples)], hidden)])


def test_the_log_mel_stays_in_f32_in_a_program_of_halves(whisper, tmp_path):
    samples = wave() / 1000
    succeed("compile", whisper[0], "-o", pte := tmp_path / "a.pte", "--dtype", "f16-inside", "--verify")
    hidden = whisper[1].model.encoder(features(samples))[0]
    assert_calls(pte, [("encode", [torch.from_numpy(samples)], hidden)], floor_db=50)


def quantization(folder, tmp_path, *flags):
    report = json.loads(succeed("compile", folder, "-o", tmp_path / "a.pte", "--json", *flags))
    return {method["name"]: method["quantization"] for method in report["methods"]}


def test_nothing_is_fitted_to_a_made_up_example(whisper, t5, tmp_path):
    for folder, remedy in ((whisper[0], "a folder of clips"), (t5[0], "T5 takes none")):
        for cost in quantization(folder, tmp_path, "--quantize", "int8").values():
            assert cost["calibration_samples"] == cost["measured_samples"] == 0
            assert all(layer["precision"].startswith("8-bit") for layer in cost["layers"] if not layer["reason"])
        for flags in (("int8-static",), ("int8", "--min-snr", 30)):
            assert remedy in refusal("compile", folder, "-o", tmp_path / "a.pte", "--quantize", *flags)
    samples = ("--quantize", "int8", "--calibrate", clips(tmp_path / "clips", 2))
    assert "neither calibrate nor evaluate T5" in refusal("compile", t5[0], "-o", tmp_path / "a.pte", *samples)


def word_distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a):
        before, row = row, [i + 1]
        for k, y in enumerate(b):
            row.append(min(before[k] + (x != y), before[k + 1] + 1, row[k] + 1))
    return row[-1]


def test_the_figure_for_words_is_what_transcribing_gives(tmp_path, monkeypatch):
    monkeypatch.setenv("PTEC_PYTHON", sys.executable)
    # With a tied head, a random model says one word again and again, however it is rounded.
    tiny_whisper(folder := tmp_path / "model", tie_word_embeddings=False)
    samples = clips(tmp_path / "clips", 8)
    cost = quantization(folder, tmp_path, "--quantize", "int4-weights", "--calibrate", samples)["text_decoder"]
    assert (cost["basis"], cost["calibration_samples"], cost["measured_samples"]) == ("held_back", 4, 4)
    assert sorted(sample["name"] for sample in cost["worst_samples"]) == ["1.wav", "3.wav", "5.wav", "7.wav"]

    cost = quantization(folder, tmp_path, "--quantize", "int4-weights", "--evaluate", samples)["text_decoder"]
    exact, rounded = (
        [json.loads(line)["text"].split() for line in succeed("transcribe", *model, samples, "--json").splitlines()]
        for model in ([folder], [tmp_path / "a.pte", "--tokenizer", folder])
    )
    words, differing = sum(map(len, exact)), sum(map(word_distance, exact, rounded))
    assert differing > 0
    assert (cost["task_figures"][0]["name"], cost["task_figures"][0]["answers"]) == ("words", words)
    assert cost["task_figures"][0]["value"] == pytest.approx(1 - differing / words)

    flags = ("--quantize", "int4-weights", "--evaluate", samples, "--target", "words=1")
    raised = quantization(folder, tmp_path, *flags)["text_decoder"]
    assert (raised["basis"], raised["calibration_samples"], raised["task_figures"][0]["value"]) == ("unseen", 0, 1)


def test_a_pattern_may_be_for_either_half(whisper, tmp_path):
    flags = ("--quantize", "int8", "--keep-float", "proj_out", "--keep-float", "*.conv1")
    for method, cost in quantization(whisper[0], tmp_path, *flags).items():
        kept = [layer["module"] for layer in cost["layers"] if "asked" in layer["reason"]]
        assert kept == ["model.encoder.conv1" if method.startswith("enc") else "proj_out"]
    assert "matches nothing" in refusal("compile", whisper[0], "-o", tmp_path / "a.pte", *flags[:3], "nothing")


def test_the_other_commands(whisper, t5, tmp_path):
    for folder, methods in ((t5[0], "encoder, text_decoder"), (whisper[0], "encoder, text_decoder, encode, decode")):
        succeed("compile", folder, "-o", pte := tmp_path / "a.pte")
        result = json.loads(succeed("verify", folder, pte, "--json"))
        assert (result["method"], result["weights"]) == (methods, "equal")
        for model in (folder, pte):
            assert "cache_position" in succeed("inspect", model, "--method", "text_decoder")
            timing = succeed("bench", model, "--method", "text_decoder", "--seconds", 0.01, "--json")
            assert json.loads(timing)["median_ms"] > 0
    expected = whisper[1].model.encoder(features(wave()))[0]
    clip = clips(tmp_path / "clips", 1) / "0.wav"
    for model in (whisper[0], pte):
        for method in ("encoder", "encode"):
            [[hidden]], _ = outputs_of(model, clip, "--method", method)
            assert not mismatch(torch.from_numpy(hidden), expected)


def test_verify_looks_at_the_decoder_too(whisper, tmp_path):
    tiny_whisper(tmp_path, change=lambda model: model.model.decoder.layer_norm.bias.add_(1))
    succeed("compile", tmp_path, "-o", pte := tmp_path / "a.pte")
    assert ptec("verify", whisper[0], pte, "--method", "encoder").returncode == 0
    assert ptec("verify", whisper[0], pte).returncode == 1


def test_t5_as_the_hub_has_it(t5, tmp_path):
    shutil.copytree(t5[0], folder := tmp_path / "t5")
    config = json.loads((folder / "config.json").read_text())
    config |= {"n_positions": 512, "task_specific_params": {"a": {}}, "architectures": ["T5WithLMHeadModel"]}
    (folder / "config.json").write_text(json.dumps(config))
    tensors = load_file(folder / "model.safetensors")
    tensors["decoder.block.0.layer.1.EncDecAttention.relative_attention_bias.weight"] = torch.ones(8, 4)
    tensors |= {f"{name}.weight": tensors["shared.weight"].clone() for name in ("encoder.embed_tokens", "lm_head")}
    save_file(tensors, folder / "model.safetensors")
    for name, model in (("a", t5[0]), ("b", folder)):
        succeed("compile", model, "-o", tmp_path / f"{name}.pte")
    assert (tmp_path / "a.pte").read_bytes() == (tmp_path / "b.pte").read_bytes()
    save_file(tensors | {"decoder.extra": torch.ones(1)}, folder / "model.safetensors")
    assert "decoder.extra has no place" in refusal("compile", folder)
