"""Pillow, torchvision and transformers judge the tensors that ptec makes of pictures."""

import functools
import io
import json
import struct
import time
import zlib

import numpy as np
import pytest
import torch
import transformers
from PIL import Image, ImageOps
from torch.export import Dim
from torchvision import transforms

from harness import export_to, ptec
from sample_files import IMAGENET, IMAGENET_FLAGS, UNIT_FLAGS, only_output, outputs_of, photo, refusal, snr


class Masked(torch.nn.Module):
    def forward(self, pixel_values, pixel_mask):
        return pixel_values.clone(), pixel_mask.clone()


@pytest.fixture(scope="module")
def echo(tmp_path_factory):
    """The export of a model that gives its input back. With no sizes, it takes a colour picture of any."""
    folder = tmp_path_factory.mktemp("echo")

    @functools.cache
    def export(*sizes, dtype=torch.float32):
        varying = None if sizes else ({2: Dim("h", max=2000), 3: Dim("w", max=2000)},)
        example = torch.zeros(sizes or (1, 3, 8, 9), dtype=dtype)
        return export_to(folder / f"{sizes}{dtype}.pt2", lambda x: x.clone(), example, dynamic_shapes=varying)

    return export


def bytes_read(model, path, *flags):
    return (only_output(model, path, *UNIT_FLAGS, *flags)[0].transpose(1, 2, 0) * 255).round()


def encoded(picture, kind, **options):
    picture.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        ("RGB", "plain.jpg", {}),
        ("RGB", "FULL.JPEG", {"subsampling": 0, "progressive": True}),
        ("L", "grey.jpg", {}),
        ("CMYK", "inks.jpg", {}),
        ("RGB", "two_views.jpg", {"format": "MPO", "save_all": True, "append_images": [photo(seed=1)]}),
        ("RGB", "really_png.jpg", {"format": "PNG"}),
        *((mode, "a.png", {}) for mode in ("RGB", "RGBA", "L", "LA", "1", "P")),
        ("P", "clear.png", {"transparency": 3}),
    ],
)
def test_pixels_are_pillows(echo, tmp_path, mode, name, options):
    picture = photo().convert(mode)
    if mode.endswith("A"):
        picture.putalpha(photo(seed=2).convert("L"))
    if mode == "CMYK":
        picture = Image.merge(mode, (*picture.split()[:3], photo(seed=2).convert("L")))
    picture.save(tmp_path / name, **options)
    expected = np.asarray(Image.open(tmp_path / name).convert("RGB"))
    assert np.abs(bytes_read(echo(), tmp_path / name) - expected).max() <= 1


def test_16_bits_keep_their_upper_byte(echo, tmp_path):
    grey = np.asarray(photo().convert("L"))
    Image.fromarray(grey.astype(np.uint16) * 257).save(tmp_path / "a.png")
    assert (bytes_read(echo(), tmp_path / "a.png") == grey[..., None]).all()


@pytest.mark.parametrize("ending", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_turns_a_picture(echo, tmp_path, orientation, ending):
    exif = Image.Exif()
    exif[0x0112] = orientation
    photo().save(path := tmp_path / f"a.{ending}", exif=exif)
    assert snr(bytes_read(echo(), path), ImageOps.exif_transpose(Image.open(path))) > 50


@pytest.mark.parametrize("size", [(32, 40), (160, 200)])
@pytest.mark.parametrize("name", ["nearest", "bilinear", "bicubic", "lanczos"])
def test_filters_are_pillows(echo, tmp_path, name, size):
    photo().save(path := tmp_path / "a.png")
    expected = photo().resize(size[::-1], Image.Resampling[name.upper()])
    assert snr(bytes_read(echo(1, 3, *size), path, "--resample", name), expected) > 60


@pytest.mark.parametrize("size", [(97, 131), (140, 97), (100, 148)])
def test_flags_are_torchvisions(echo, tmp_path, size):
    photo(*size).save(path := tmp_path / "a.jpg")
    steps = transforms.Resize(48), transforms.CenterCrop(40), transforms.ToTensor()
    expected = transforms.Compose([*steps, transforms.Normalize(*IMAGENET.values())])(Image.open(path))[None]
    assert snr(only_output(echo(1, 3, 40, 40), path, "--resize", 48, *IMAGENET_FLAGS), expected) > 50
    assert snr(only_output(echo(), path, "--resize", 48, "--crop", 40, *IMAGENET_FLAGS), expected) > 50


def test_fits(echo, tmp_path):
    photo(40, 80).save(path := tmp_path / "a.png")
    model, small = echo(1, 3, 32, 32), photo(40, 80).resize((32, 16), Image.BILINEAR)
    assert snr(bytes_read(model, path, "--fit", "letterbox"), ImageOps.pad(small, (32, 32), color=(114,) * 3)) > 50
    assert snr(bytes_read(model, path, "--fit", "pad"), ImageOps.pad(small, (32, 32), centering=(0, 0))) > 50
    covering = photo(40, 80).resize((64, 32), Image.BILINEAR)
    assert snr(bytes_read(model, path, "--fit", "crop"), covering.crop((16, 0, 48, 32))) > 50


def test_other_layouts(echo, tmp_path):
    photo().save(path := tmp_path / "a.png")
    small, grey = (np.asarray(each.resize((40, 32), Image.BILINEAR)) for each in (photo(), photo().convert("L")))
    assert snr(only_output(echo(1, 32, 40, 3, dtype=torch.uint8), path), small[None]) > 50
    assert snr(only_output(echo(3, 32, 40), path, *UNIT_FLAGS), small.transpose(2, 0, 1) / 255) > 50
    assert snr(only_output(echo(1, 1, 32, 40), path, *UNIT_FLAGS), grey[None, None] / 255) > 50


@pytest.mark.parametrize("size", [(97, 131), (301, 90)])
@pytest.mark.parametrize(
    ("kind", "config"),
    [
        ("ViT", {"size": 48}),
        ("ViT", {"size": {"height": 40, "width": 56}, "do_rescale": False, "resample": 3}),
        ("DeiT", {"size": 56, "crop_size": 48}),
        ("CLIP", {"size": 48, "crop_size": 48}),
        ("ConvNext", {"size": 48, "crop_pct": 0.875}),
        ("ConvNext", {"size": {"shortest_edge": 384}}),
        ("MobileNetV2", {"size": {"shortest_edge": 40}, "crop_size": {"height": 48, "width": 48}}),
        ("Detr", {"size": {"shortest_edge": 80, "longest_edge": 133}}),
        ("RTDetr", {"size": {"height": 64, "width": 64}}),
    ],
)
def test_configs_are_transformers(echo, tmp_path, kind, config, size):
    photo(*size).save(path := tmp_path / "a.jpg")
    saved = {"image_processor_type": f"{kind}ImageProcessor", **IMAGENET, **config}
    (tmp_path / "preprocessor_config.json").write_text(json.dumps(saved))
    expected = getattr(transformers, f"{kind}ImageProcessorPil").from_pretrained(tmp_path)(Image.open(path))
    [[actual]], done = outputs_of(echo(), path)
    assert snr(actual, expected["pixel_values"]) > 50
    assert f"after {tmp_path}/preprocessor_config.json" in done.stderr


def test_a_mask_shows_the_padding(tmp_path):
    config = transformers.DetrImageProcessorPil(size={"shortest_edge": 40, "longest_edge": 66})
    config.save_pretrained(tmp_path)
    model = export_to(tmp_path / "m.pt2", Masked(), torch.zeros(1, 3, 64, 72), torch.ones(1, 64, 72, dtype=torch.long))
    photo().save(path := tmp_path / "a.jpg")
    expected = config(Image.open(path), pad_size={"height": 64, "width": 72})
    [[pixels, mask]], _ = outputs_of(model, path)
    assert snr(pixels, expected["pixel_values"]) > 50
    assert np.array_equal(mask, expected["pixel_mask"])


def test_a_batch_is_filled_and_that_is_said(echo, tmp_path):
    for k in range(3):
        photo(8, 8, k).save(tmp_path / f"{k}.png")
    calls, done = outputs_of(echo(2, 3, 8, 8), tmp_path, *UNIT_FLAGS)
    expected = np.stack([photo(8, 8, k) for k in (0, 1, 2, 2)]).transpose(0, 3, 1, 2) / 255
    assert snr(np.concatenate([call[0] for call in calls]), expected) > 100
    assert "2.png is repeated" in done.stderr


def huge_png():
    data = bytearray(encoded(photo(), "PNG"))
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    return bytes(data)


def huge_jpeg():
    data = encoded(photo(), "JPEG")
    sizes = data.index(b"\xff\xc0") + 5
    return data[:sizes] + struct.pack(">HH", 60_000, 60_000) + data[sizes + 4 :]


def with_hole(data):
    return data[: len(data) // 2] + data[len(data) // 2 + 500 :]


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("short.jpg", encoded(photo(), "JPEG")[:2000], "Premature end"),
        ("hole.jpg", with_hole(encoded(photo(), "JPEG")), "damaged"),
        ("short.png", encoded(photo(), "PNG")[:2000], "cut short"),
        ("hole.png", with_hole(encoded(photo(), "PNG")), "damaged"),
        ("huge.png", huge_png(), "past the limit"),
        ("huge.jpg", huge_jpeg(), "past the limit"),
        ("thin.png", encoded(Image.new("L", (900_000, 1)), "PNG"), "past the limit"),
        ("empty.jpg", b"", "is empty, not a JPEG or PNG"),
        ("page.jpg", b"<!DOCTYPE html><html>", "is a web page"),
        ("other.jpg", encoded(photo(), "WEBP"), "WebP"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_by_name_and_at_once(echo, tmp_path, name, data, words):
    (tmp_path / name).write_bytes(data)
    model, start = echo(1, 3, 32, 32), time.monotonic()
    message = refusal("run", model, tmp_path, "--resize", 36, *UNIT_FLAGS)
    assert time.monotonic() - start < 2
    assert f"{name}: " in message and words in message


def test_a_cameras_stray_bytes_are_no_damage(echo, tmp_path):
    clean = encoded(photo(), "JPEG")
    (tmp_path / "a.jpg").write_bytes(clean.replace(b"\xff\xdb", b"\0\0\xff\xdb", 1) + b"a video follows")
    assert snr(bytes_read(echo(), tmp_path / "a.jpg"), Image.open(io.BytesIO(clean))) > 50


@pytest.mark.parametrize(
    ("config", "flags", "words"),
    [
        (None, (), "add --mean and --std"),
        (None, ("--mean", "0.5"), "only one of"),
        (None, ("--mean", "123,116,103", "--std", "58"), "divide one for bytes by 255"),
        (None, ("--crop", "20", *UNIT_FLAGS), "takes pictures of 32x32"),
        ("{", (), "preprocessor_config.json: it is not a JSON object"),
        ('{"size": "large"}', (), "size is no usable number"),
        ('{"do_flip_channel_order": true}', (), "do_flip_channel_order, which ptec does not do"),
        ('{"sampling_rate": 16000}', (), "it is for sound"),
    ],
)
def test_settings_are_not_guessed(echo, tmp_path, config, flags, words):
    photo().save(path := tmp_path / "a.jpg")
    if config:
        (tmp_path / "preprocessor_config.json").write_text(config)
    assert words in refusal("run", echo(1, 3, 32, 32), path, *flags)


def test_which_config_counts(tmp_path):
    for name, mean in (("model", 0.25), ("pictures", 0.5)):
        (tmp_path / name).mkdir()
        (tmp_path / name / "preprocessor_config.json").write_text(json.dumps({"image_mean": mean, "image_std": 1}))
    model = export_to(tmp_path / "model/m.pt2", lambda x: x.clone(), torch.zeros(1, 3, 8, 8))
    Image.new("RGB", (8, 8)).save(path := tmp_path / "pictures/black.png")
    assert "choose one with --preprocessor" in refusal("run", model, path)
    assert (only_output(model, path, "--preprocessor", tmp_path / "model") == -0.25).all()
    assert (only_output(model, path, "--preprocessor", tmp_path / "model", "--std", "0.5") == -0.5).all()
    assert (only_output(model, path, "--preprocessor", "none", *UNIT_FLAGS) == 0).all()
    assert ptec("bench", model, path, "--preprocessor", path.parent, "--seconds", 0).returncode == 0


def test_a_model_that_takes_no_lone_picture_is_refused(echo, tmp_path):
    photo().save(path := tmp_path / "a.jpg")
    assert "a.jpg: it is a picture, but the model's input" in refusal("run", echo(1, 100), path, *UNIT_FLAGS)
    pair = export_to(tmp_path / "m.pt2", lambda x, y: x * y, torch.zeros(1, 3, 8, 8), torch.ones(1))
    assert "save each call's inputs together" in refusal("run", pair, path, *UNIT_FLAGS)
