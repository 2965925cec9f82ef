import logging

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import ptec
from sample_files import photos, snr

SCALING = {"mean": (0.4, 0.5, 0.6), "std": 0.25}


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_pictures_serve_every_function(tmp_path, caplog):
    folder = photos(tmp_path / "pictures", 8, height=10, width=12)
    layer = nn.Conv2d(3, 4, 3, padding=1)
    export = torch.export.export(layer, (torch.randn(1, 3, 10, 12),))
    with caplog.at_level(logging.INFO, "ptec"):
        ptec.compile(export, "m.pte", quantize="int8", calibrate=folder.glob("*.jpg"), rgb_io=True, **SCALING)
    assert "stretched to 10x12" in caplog.text

    pixels = np.asarray(Image.open(folder / "0.jpg"))[None]
    floats = torch.from_numpy((pixels / 255 - SCALING["mean"]) / SCALING["std"]).float().movedim(3, 1)
    program = ptec.load("m.pte")
    for given in (folder / "0.jpg", pixels, floats):
        assert snr(program(given), layer(floats).detach()) > 30
    name, [array] = next(ptec.load(export, **SCALING).samples(folder))
    assert name == "0.jpg" and snr(array, floats) > 100
    assert ptec.bench("m.pte", folder / "0.jpg", seconds=0).median_ms > 0
    with pytest.raises(ptec.Error, match="makes 8 calls"):
        program(folder)

    (folder / "8.gif").touch()
    with pytest.warns(UserWarning, match="8.gif"):
        result = ptec.verify(export, "m.pte", folder)
    assert result and len(result.calls) == 8


def test_rows_that_fill_no_batch_are_not_dropped_in_silence():
    export = torch.export.export(nn.Linear(4, 4), (torch.randn(2, 4),))
    with pytest.warns(UserWarning, match="1 of the samples' rows"):
        ptec.compile(export, "m.pte", quantize="int8", calibrate=torch.randn(9, 4))
