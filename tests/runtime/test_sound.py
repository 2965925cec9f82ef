"""soundfile and transformers judge the tensors that ptec makes of recordings."""

import io
import json
import struct
import time

import numpy as np
import pytest
import soundfile
import torch
from torch.export import Dim
from transformers import Wav2Vec2FeatureExtractor, WhisperFeatureExtractor

from harness import export_to, ptec
from sample_files import only_output, outputs_of, recording, refusal, snr


class Masked(torch.nn.Module):
    def forward(self, input_values, attention_mask):
        return input_values.clone(), attention_mask.clone()


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    path = tmp_path_factory.mktemp("echo") / "m.pt2"
    return export_to(path, lambda x: x.clone(), torch.zeros(1, 100), dynamic_shapes=({1: Dim("n", max=32000)},))


def saved(path, wave, rate=16000, **options):
    """The wave as the file has rounded it, in mono."""
    soundfile.write(path, wave, rate, **options)
    return soundfile.read(path, always_2d=True)[0].mean(1)


@pytest.mark.parametrize(
    ("name", "channels", "options"),
    [
        *(("a.wav", 1, {"subtype": kind}) for kind in ("PCM_U8", "PCM_16", "PCM_24", "FLOAT", "DOUBLE", "ULAW")),
        ("A.WAV", 6, {"format": "WAVEX"}),
        ("a.wav", 2, {"format": "RF64"}),
        ("a.flac", 2, {"subtype": "PCM_24"}),
    ],
)
def test_waves_are_soundfiles(echo, tmp_path, name, channels, options):
    expected = saved(tmp_path / name, recording(16000, channels=channels), **options)
    assert snr(only_output(echo, tmp_path, "--sample-rate", 16000), expected[None]) > 120


@pytest.mark.parametrize("rate", [8000, 22050, 44100, 48000])
def test_any_rate(echo, tmp_path, rate):
    def tones(rate, *pitches):
        time = np.arange(rate // 2) / rate
        return sum(np.sin(2 * np.pi * hertz * time) for hertz in pitches) * np.sin(2 * np.pi * time) ** 2 / 4

    # One is just inside what both rates hold. Another is just outside 16 kHz, and must not fold back.
    kept, lost = (440, 0.44 * min(rate, 16000)), (8200,) * (rate > 16000)
    saved(tmp_path / "a.wav", tones(rate, *kept, *lost), rate, subtype="FLOAT")
    # soxr may lose 0.01 dB of the high tone, which alone is an error at 62 dB.
    assert snr(only_output(echo, tmp_path, "--sample-rate", 16000), tones(16000, *kept)[None]) > 60


def test_a_stream_has_no_size(echo, tmp_path):
    expected = saved(path := tmp_path / "a.wav", recording(16000))
    data = path.read_bytes()
    path.write_bytes(data[:4] + b"\xff" * 4 + data[8:40] + b"\xff" * 4 + data[44:])
    assert snr(only_output(echo, path, "--sample-rate", 16000), expected[None]) > 120


@pytest.mark.parametrize(("bins", "seconds"), [(80, 0.5), (128, 2.5)])
def test_whisper(tmp_path, bins, seconds):
    extractor = WhisperFeatureExtractor(feature_size=bins, chunk_length=2)
    extractor.save_pretrained(tmp_path)
    model = export_to(tmp_path / "m.pt2", lambda x: x.clone(), torch.zeros(1, bins, 200))
    wave = saved(path := tmp_path / "a.wav", recording(16000, seconds))
    expected = extractor(wave, sampling_rate=16000)["input_features"]
    [[actual]], done = outputs_of(model, path)
    assert snr(actual, expected) > 80
    assert ("longer recordings are cut" in done.stderr) == (seconds > 2)
    assert snr(only_output(model, path, "--preprocessor", "none", "--sound-features", "log-mel"), expected) > 80


def test_wav2vec2(echo, tmp_path):
    extractor = Wav2Vec2FeatureExtractor()
    extractor.save_pretrained(tmp_path)
    wave = saved(path := tmp_path / "a.flac", recording(16000))
    expected = extractor(wave, sampling_rate=16000)["input_values"]
    assert snr(only_output(echo, path), expected) > 80
    assert ptec("compile", echo, "-o", tmp_path / "echo.pte").returncode == 0
    assert snr(only_output(tmp_path / "echo.pte", path), expected) > 80

    padding = {"sampling_rate": 16000, "padding": "max_length", "max_length": 9000}
    fixed = export_to(tmp_path / "fixed.pt2", lambda x: x.clone(), torch.zeros(1, 9000))
    assert snr(only_output(fixed, path), extractor(wave, **padding)["input_values"]) > 80
    masked = export_to(tmp_path / "masked.pt2", Masked(), torch.zeros(1, 9000), torch.ones(1, 9000, dtype=torch.long))
    expected = extractor(wave, **padding, return_attention_mask=True)
    [[values, mask]], _ = outputs_of(masked, path)
    assert snr(values, expected["input_values"]) > 80
    assert np.array_equal(mask, expected["attention_mask"])


def encoded(kind, wave=None, **options):
    soundfile.write(buffer := io.BytesIO(), recording(16000) if wave is None else wave, 16000, format=kind, **options)
    return buffer.getvalue()


WAV, FLAC = encoded("WAV"), encoded("FLAC")


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("short.wav", WAV[:5000], "cut short"),
        ("header.wav", WAV[:12] + bytes(len(WAV)), "damaged"),
        ("short.flac", FLAC[:-3000], "damaged"),
        ("hole.flac", FLAC[:3000] + bytes(100) + FLAC[3100:], "damaged"),
        ("huge.flac", FLAC[:22] + b"\xff" * 4 + FLAC[26:], "past the limit"),
        ("slow.wav", WAV[:24] + struct.pack("<I", 1) + WAV[28:], "at 1 Hz"),
        ("none.wav", encoded("WAV", np.zeros(0)), "is empty"),
        ("nan.wav", encoded("WAV", np.full(9, np.nan), subtype="FLOAT"), "NaN"),
        ("notes.wav", b"some notes", "is plain text, not a WAV or FLAC"),
        ("other.wav", encoded("OGG"), "Ogg"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_at_once(echo, tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    start = time.monotonic()
    message = refusal("run", echo, tmp_path, "--sample-rate", 16000)
    assert time.monotonic() - start < 2
    assert f"{name}: " in message and words in message


def test_settings_are_not_guessed(echo, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(WAV)
    assert "add --sample-rate" in refusal("run", echo, path)
    config = {"feature_extractor_type": "ASTFeatureExtractor", "sampling_rate": 16000}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(config))
    assert "cannot make the features" in refusal("run", echo, path)
