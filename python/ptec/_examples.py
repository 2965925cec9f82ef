"""An export's example input. With no samples it is what the model is calibrated on, so it is like real ones."""

import math
from typing import Any

import torch

PASSAGE = (
    "The ferry left Bergen at 7:45 on Monday, and by noon the rain had stopped. Maria, who had never been to sea, "
    "asked the captain how far it was to the islands. He wasn't sure: about 120 miles, perhaps more! Prices rose by 3% "
    "last year, according to a report from the World Bank, although wages did not. Why do some metals conduct heat "
    "better than others? I loved the first half of the film, but the ending was slow and rather silly. To install the "
    "program, download the file and restart your computer. Researchers in Tokyo have found that sleep helps children "
    "to remember new words. Add two eggs, stir well, and bake for twenty minutes."
)
PASSAGE_TOKENS = 128


def tokens(tokenizer: Any, vocabulary: int, length: int) -> Any:
    """With the special tokens that the tokenizer puts around a text, if the checkpoint has one."""
    if tokenizer is None:
        return torch.randint(min(4, vocabulary - 1), vocabulary, (length,))
    text = " ".join([PASSAGE] * (1 + 2 * length // PASSAGE_TOKENS))
    return torch.tensor(tokenizer(text, truncation=True, max_length=length)["input_ids"][:length])


def picture(height: int, width: int) -> Any:
    """RGB from 0 to 1, by the dead leaves model of photographs: shaded discs that hide one another."""
    # A few bold shapes give a network's layers wider ranges, and nearer a photograph's, than many small ones do.
    leaves, largest = 30, 0.35
    pixels = torch.full((3, height, width), 0.5)
    for k in range(leaves):
        # The larger ones go first, and there are fewer of them.
        radius = max(height, width) * largest / math.sqrt(1 + k)
        y, x = float(torch.rand(())) * height, float(torch.rand(())) * width
        top, left = max(int(y - radius), 0), max(int(x - radius), 0)
        patch = pixels[:, top : int(y + radius) + 1, left : int(x + radius) + 1]
        down = (torch.arange(patch.shape[1])[:, None] + top - y) / radius
        across = (torch.arange(patch.shape[2]) + left - x) / radius
        slope = torch.randn(2)
        colour = 1.5 * torch.rand(()) - 0.25 + 0.25 * torch.randn(3, 1, 1) + 0.1 * (slope[0] * down + slope[1] * across)
        patch.copy_(torch.where(down**2 + across**2 < 1, colour, patch))
    return (pixels + 0.02 * torch.randn_like(pixels)).clamp(0, 1)


def voice(length: int, rate: int) -> Any:
    """Syllables of a vowel whose pitch wanders, over a little noise."""
    turns = 2 * math.pi * torch.arange(length) / rate
    phase = 130 * turns + 30 * torch.sin(turns)
    vowel = sum(torch.sin(k * phase) * (1 + torch.sin(3 * turns + k)) / k for k in range(1, 25))
    return 0.1 * vowel * torch.sin(2 * turns) ** 2 + 0.003 * torch.randn(length)
