import json
import sys

import numpy as np
import pytest
import torch

import harness
import ptec
from tiny_speech import clips, tiny_whisper, wave


@pytest.fixture(scope="module")
def whisper(tmp_path_factory):
    tiny_whisper(folder := tmp_path_factory.mktemp("whisper"), tie_word_embeddings=False)
    return folder


def test_files_and_arrays_get_the_commands_transcript(whisper, tmp_path, monkeypatch):
    monkeypatch.setenv("PTEC_PYTHON", sys.executable)
    clip = clips(tmp_path / "clips", 1) / "0.wav"
    done = harness.ptec("transcribe", whisper, clip, "--json", "--timestamps", "--language", "de")
    expected = json.loads(done.stdout)
    model = ptec.SpeechModel(whisper)
    for sound in (clip, wave(), wave().astype(np.float64), torch.from_numpy(wave())):
        result = model.transcribe(sound, language="de", timestamps=True)
        assert (result.text, result.language) == (expected["text"], "de")
        assert [vars(segment) for segment in result.segments] == expected["segments"]
    assert model.transcribe(np.zeros(0)).segments == []


def test_clips_calibrate_as_a_folder_or_a_list(whisper, tmp_path):
    folder = clips(tmp_path / "clips", 4)
    report = ptec.compile(whisper, pte := tmp_path / "a.pte", quantize="int4-weights", calibrate=folder)
    assert report.methods[1].quantization.task_figures[0].name == "words"
    direct = ptec.transcribe(whisper, wave(), quantize="int4-weights", calibrate=sorted(folder.iterdir()))
    assert direct.text == ptec.transcribe(pte, wave(), tokenizer=whisper).text != ""


@pytest.mark.parametrize(
    ("sound", "message"),
    [(np.zeros((9, 2)), "one channel"), (np.zeros(9, np.int16), "floats"), (np.full(9, np.nan), "NaN")],
)
def test_a_wrong_array_is_refused(whisper, sound, message):
    with pytest.raises(ptec.Error, match=message):
        ptec.transcribe(whisper, sound)
