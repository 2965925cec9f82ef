"""How `ptec perplexity` starts its windows, and where it runs."""

import json

import numpy as np
import pytest
import torch

from checkpoints import compiled
from harness import ptec
from tiny_text import talking_checkpoint

TEXT, WINDOW = "A text that is longer than two windows.", 16


@pytest.fixture(scope="module")
def talking(tmp_path_factory):
    """The checkpoint, and transformers' perplexity with the beginning-of-text token ahead of each window."""
    folder = tmp_path_factory.mktemp("perplexity") / "m"
    model, tokenizer = talking_checkpoint(folder)
    first, *rest = tokenizer.encode(TEXT).ids
    (folder / "text.txt").write_text(TEXT)
    np.save(folder / "text.npy", np.array(rest))
    parts = torch.tensor(rest).split(WINDOW)
    logits = torch.cat([model(torch.tensor([[first, *part[:-1]]])).logits[0] for part in parts])
    return folder, torch.nn.functional.cross_entropy(logits, torch.tensor(rest)).exp().item()


def measure(model, text, *flags):
    done = ptec("perplexity", model, text, "--window", WINDOW, "--json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("text", ["text.txt", "text.npy"])
def test_every_window_starts_as_a_text_does(talking, text):
    folder, expected = talking
    result = measure(folder, folder / text)
    assert (result["perplexity"], result["tokens"]) == (pytest.approx(expected, rel=1e-4), len(TEXT))


@pytest.mark.parametrize("flags", [(), ("--all-logits",)])
def test_a_program_is_measured_on_the_stock_runtime(talking, flags):
    folder, expected = talking
    result = measure(compiled(folder, "--chunk", 8, *flags), folder / "text.npy", "--on", "executorch")
    assert result["perplexity"] == pytest.approx(expected, rel=1e-4)
    assert "ExecuTorch" in result["ran_on"]


def test_the_cost_of_an_f16_cache_alone_can_be_measured(talking):
    folder, _ = talking
    result = measure(folder, folder / "text.npy", "--kv-cache", "f16")
    assert result["quantized_perplexity"] != result["perplexity"]
    assert result["kl_divergence"] < 1e-4
