import random

import torch
import torch.nn.functional as F
from torch import nn

from npu_sweep.steps import CHANNELS, FIRST_STEPS, SIZES, STEPS, from_integers

MOST_ELEMENTS = 6000


class Step(nn.Module):
    """An expression, with the layers and constants that it made when it first ran."""

    def __init__(self, text):
        super().__init__()
        self.text = text

    def forward(self, x):
        names = (f"part{k}" for k in range(100))

        def kept(make):
            def get(*args, **kwargs):
                if not hasattr(self, name := next(names)):
                    part = make(*args, **kwargs)
                    (self.add_module if isinstance(part, nn.Module) else self.register_buffer)(name, part)
                return getattr(self, name)

            return get

        makers = {"layer": kept(trained_layer), "noise": kept(torch.randn), "picks": kept(torch.randint)}
        return eval(self.text, {"x": x, "torch": torch, "F": F, **makers})


def trained_layer(name, *args, **kwargs):
    layer = getattr(nn, name)(*args, **kwargs).eval()
    if "Norm" in name:
        for tensor in layer.state_dict().values():
            if tensor.is_floating_point():
                tensor += torch.rand(tensor.shape) - 0.3
    return layer


class Case(nn.Sequential):
    def __init__(self, seed):
        super().__init__()
        self.seed, rng = seed, random.Random(seed)
        torch.manual_seed(seed)
        x = self.example = random_input(rng)
        length = rng.choice([1, 1, 2, 2, 3])
        while len(self) < length:
            step = from_integers if not x.is_floating_point() else rng.choice(STEPS + FIRST_STEPS * (len(self) == 0))
            x = self.extended(step(rng, x), x)

    def extended(self, text, x):
        """The result of the step, which is added; or else x, if PyTorch refuses it or its result says nothing."""
        if text is None:
            return x
        step = Step(text)
        try:
            with torch.no_grad():
                y, other = step(x), step(x * 1.001 if x.is_floating_point() and len(self) else x)
        except (RuntimeError, ValueError, NotImplementedError, IndexError):
            return x
        is_steady = y.isfinite().all() and (y - other).norm() < 0.02 * y.norm()
        if not 0 < y.numel() <= MOST_ELEMENTS or y.ndim == 0 or not is_steady or not 1e-3 < y.abs().max() < 1e4:
            return x
        self.append(step)
        return y

    def __str__(self):
        steps = "; ".join(f"x = {step.text}" for step in self)
        return f"seed {self.seed}: x is {self.example.dtype}{list(self.example.shape)}; {steps}"


def random_input(rng):
    while True:
        rank = rng.choice([1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 4, 5, 6])
        shape = [rng.choice([1, 1, 1, 2, 3]), rng.choice(CHANNELS), *(rng.choice(SIZES) for _ in range(4))][:rank]
        if rank < 4 and rng.random() < 0.3:
            shape[-1] = rng.choice([33, 40, 64, 100, 129])
        if torch.Size(shape).numel() <= MOST_ELEMENTS:
            break
    if rng.random() < 0.05:
        return torch.randint(256, shape, dtype=torch.uint8)
    # As fp16 has them, so that a jump falls on the same side.
    return torch.randn(shape).half().float()
