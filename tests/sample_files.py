"""Pictures and recordings that are made on the spot, and what ptec makes of such files."""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from harness import ptec

IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
IMAGENET_FLAGS = ("--mean", "0.485,0.456,0.406", "--std", "0.229,0.224,0.225")
UNIT_FLAGS = ("--mean", "0", "--std", "1")


def photo(height=97, width=131, seed=0):
    """Blotches with grain, so that both a wrong filter and a shift by one pixel show."""
    random = np.random.default_rng(seed)
    blotches = Image.fromarray(random.integers(0, 256, (7, 9, 3), np.uint8)).resize((width, height))
    return Image.fromarray((np.asarray(blotches) + random.normal(0, 40, (height, width, 3))).clip(0, 255).astype("u1"))


def photos(folder, count, **size):
    folder.mkdir(parents=True)
    for k in range(count):
        photo(seed=k, **size).save(folder / f"{k}.jpg", quality=90)
    return folder


def recording(rate, seconds=0.5, channels=1, seed=0):
    """A rising tone in noise, as [frames, channels]."""
    time = np.arange(int(rate * seconds))[:, None] / rate
    noise = np.random.default_rng(seed).normal(0, 0.02, (len(time), channels))
    return 0.1 + 0.4 * np.sin(2 * np.pi * (200 + 100 * np.arange(channels) + 900 * time) * time) + noise


def outputs_of(model, *words):
    """The arrays that each call of `ptec run` gives, and the finished process."""
    with tempfile.TemporaryDirectory() as scratch:
        done = ptec("run", model, *words, "-o", scratch)
        assert done.returncode == 0, done.stderr
        files = sorted(Path(scratch).iterdir(), key=lambda path: int(path.stem))
        return [list(np.load(path).values()) for path in files], done


def only_output(model, *words):
    [[array]], _ = outputs_of(model, *words)
    return array


def refusal(*words):
    done = ptec(*words)
    assert done.returncode == 1, done.stderr
    return done.stderr


def snr(actual, expected):
    actual, expected = np.asarray(actual, float), np.asarray(expected, float)
    assert actual.shape == expected.shape
    return 10 * np.log10((expected**2).sum() / max(((actual - expected) ** 2).sum(), 1e-30))
