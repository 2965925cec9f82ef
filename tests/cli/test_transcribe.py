"""ptec transcribe, beside transformers' generate."""

import json
import re
import sys

import numpy as np
import pytest
import soundfile
import torch

from harness import ptec
from tiny_speech import END, FIRST_TIME, NO_SPEECH, RATE, TOKEN, clips, features, tiny_t5, tiny_whisper, wave


@pytest.fixture(autouse=True)
def this_python(monkeypatch):
    monkeypatch.setenv("PTEC_PYTHON", sys.executable)


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whisper")
    return folder, tiny_whisper(folder, tie_word_embeddings=False)


def saved(path, samples, rate=RATE):
    soundfile.write(path, samples, rate, subtype="FLOAT" if path.suffix == ".wav" else None)
    return path


def transcripts(*words):
    done = ptec("transcribe", *words, "--json")
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def compiled(folder, pte, *flags):
    done = ptec("compile", folder, "-o", pte, *flags)
    assert done.returncode == 0, done.stderr
    return pte


def text_tokens(tokens):
    return [int(token) for token in tokens if token < END]


def tokens_of(transcript):
    return [token for segment in transcript["segments"] for token in segment["tokens"]]


@pytest.mark.parametrize(
    ("flags", "options"),
    [((), {}), (("--language", "FR"), {"language": "fr"}), (("--translate",), {"task": "translate"})],
)
def test_short_clips_get_transformers_tokens(whisper, tmp_path, flags, options):
    folder, model = whisper
    pte = compiled(folder, tmp_path / "a.pte")
    samples = clips(tmp_path / "clips", 3)
    for source in ([folder], [pte, "--tokenizer", folder]):
        results = transcripts(*source, samples, *flags)
        assert [result["file"] for result in results] == [str(samples / f"{k}.wav") for k in range(3)]
        for k, result in enumerate(results):
            mel = features(wave(seed=k))
            given = {"task": "transcribe", "force_unique_generate_call": True} | options
            expected = text_tokens(model.generate(mel, **given)[0])
            assert tokens_of(result) == expected
            assert result["text"] == " ".join(f"w{token}" for token in expected)
            language = TOKEN["<|fr|>"] if "language" in options else model.detect_language(mel).item()
            assert TOKEN[f"<|{result['language']}|>"] == language
            assert result["duration"] == result["segments"][-1]["end"] == 0.8


def test_timestamps_are_transformers(whisper, tmp_path):
    folder, model = whisper
    compared = 0
    for seed in range(4):
        [result] = transcripts(folder, saved(tmp_path / "a.wav", wave(1.0, seed)), "--timestamps", "--language", "en")
        options = {"language": "en", "return_timestamps": True, "force_unique_generate_call": True}
        tokens = model.generate(features(wave(1.0, seed)), **options)[0].tolist()
        times = [k for k, token in enumerate(tokens) if token >= FIRST_TIME]
        expected = [
            ((tokens[a] - FIRST_TIME) / 50, (tokens[b] - FIRST_TIME) / 50, tokens[a + 1 : b])
            for a, b in zip(times[::2], times[1::2], strict=False)
        ]
        found = [(each["start"], each["end"], each["tokens"]) for each in result["segments"]]
        assert found[: len(expected)] == expected
        compared += len(expected)
    assert compared >= 4


def scripted(tokens, no_speech=False, length=24):
    """Makes a model write these after a prompt of one token, whatever it hears."""

    def change(model):
        decoder = model.model.decoder
        for weight in (*decoder.layers.parameters(), decoder.embed_tokens.weight, model.proj_out.weight):
            weight.zero_()
        decoder.layer_norm.reset_parameters()
        decoder.embed_positions.weight.copy_(torch.eye(length, 64))
        for position, token in enumerate(tokens):
            model.proj_out.weight[token, position] = 0.1 if no_speech else 4
        model.proj_out.weight[NO_SPEECH, 0] = 8 * no_speech

    return {"change": change, "multilingual": False, "tie_word_embeddings": False}


def test_a_window_starts_where_the_last_whole_segment_ends(tmp_path):
    tiny_whisper(tmp_path, **scripted([FIRST_TIME, 10, 11, FIRST_TIME + 30, FIRST_TIME + 35, 12, END]))
    stereo = np.random.default_rng(0).normal(0, 0.1, (44100 * 2, 2))
    done = ptec("transcribe", tmp_path, sound := saved(tmp_path / "a.flac", stereo, 44100), "--timestamps")
    times = ["00.000", "00.600", "01.200", "01.800", "02.000"]
    assert done.stdout == "".join(f"[00:{times[k]} --> 00:{times[k + 1]}] w10 w11\n" for k in range(4))
    assert ptec("transcribe", tmp_path, sound).stdout == " ".join(["w10 w11"] * 4) + "\n"
    assert "knows only English" in ptec("transcribe", tmp_path, sound, "--language", "fr").stderr


def test_a_text_that_loops_is_drawn_again(tmp_path):
    def change(model):
        scripted([], length=48)["change"](model)
        logits, decoder = torch.zeros(48, model.config.vocab_size), model.model.decoder
        logits[46, END] = 30
        # At each position, one word is a little likelier than that position's own.
        logits[1:46, 10], logits[1:46, 11:56] = 30, 29.95 * torch.eye(45)
        model.proj_out.weight.copy_((decoder.layer_norm(decoder.embed_positions.weight).pinverse() @ logits).T)

    tiny_whisper(tmp_path, **scripted([]) | {"change": change, "max_target_positions": 48})
    first, second = transcripts(tmp_path, *[saved(tmp_path / "a.wav", wave())] * 2)
    assert set(tokens_of(first)) > {10} and len(tokens_of(first)) == 45
    assert first["text"] == second["text"]


def test_silence_has_no_words(whisper, tmp_path):
    [result] = transcripts(whisper[0], saved(tmp_path / "a.wav", np.concatenate([np.zeros(3 * RATE), wave()])))
    assert result["segments"] and result["segments"][0]["start"] >= 3
    tiny_whisper(tmp_path, **scripted([FIRST_TIME, 10, END], no_speech=True))
    done = ptec("transcribe", tmp_path, saved(tmp_path / "a.wav", wave()), "--timestamps")
    assert (done.returncode, done.stdout) == (0, "") and "no speech" in done.stderr


def test_a_recording_may_be_longer_than_a_sample(whisper, tmp_path):
    with soundfile.SoundFile(path := tmp_path / "long.flac", "w", RATE, 1) as file:
        for _ in range(129):
            file.write(np.zeros(1 << 20, np.int16))
        file.write(wave())
    [result] = transcripts(whisper[0], path)
    assert result["duration"] == pytest.approx((129 << 20) / RATE + 0.8)
    assert result["segments"][0]["start"] >= int((129 << 20) / RATE)


def test_quantizing_here_is_as_compiling(whisper, tmp_path):
    flags = ("--quantize", "int4-weights", "--calibrate", samples := clips(tmp_path / "clips", 4))
    pte = compiled(whisper[0], tmp_path / "a.pte", *flags)
    sources = ([whisper[0], samples, *flags], [pte, samples, "--tokenizer", whisper[0]], [whisper[0], samples])
    direct, stored, exact = (list(map(tokens_of, transcripts(*source))) for source in sources)
    assert direct == stored != exact


def test_refusals(whisper, tmp_path):
    folder, clip = whisper[0], saved(tmp_path / "a.wav", wave())
    tiny_t5(t5 := tmp_path / "t5")
    tiny_whisper(bare := tmp_path / "bare")
    (bare / "generation_config.json").unlink()
    (tmp_path / "notes.wav").write_text("some notes")
    pte = compiled(bare, tmp_path / "a.pte")
    for words, message in [
        ((folder, clip, "--language", "french"), "no language called french.*en, fr, de"),
        ((folder, clip, tmp_path / "notes.wav"), "notes.wav: .*not a WAV or FLAC"),
        ((t5, clip, "--tokenizer", folder), "not a Whisper model"),
        ((bare, clip), "generation_config.json"),
        ((pte, clip), "--tokenizer"),
        ((pte, clip, "--tokenizer", folder, "--quantize", "int8"), "precision is settled"),
    ]:
        done = ptec("transcribe", *words)
        assert (done.returncode, done.stdout) == (1, ""), done.stderr
        assert re.search(message, done.stderr, re.DOTALL), done.stderr
