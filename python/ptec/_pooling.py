"""The modules that sentence-transformers runs after a model, from their settings and weights alone."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file

from ._errors import Error
from ._hub import OWN_EXPORT
from ._text import read_json

ACTIVATIONS = ("Identity", "Tanh", "ReLU", "GELU", "Sigmoid", "SiLU")


def weighted_mean(states: Any, weights: Any) -> Any:
    return (states * weights).sum(1) / weights.sum(1).clamp(min=1e-9)


# Each takes [batch, tokens, width] and a mask of [batch, tokens, 1], which may pad either end. Older files have the
# second name as a switch, and several results are joined in this order.
POOLINGS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "cls": ("cls_token", lambda x, mask: (x * mask * (mask.cumsum(1) == 1)).sum(1)),
    "max": ("max_tokens", lambda x, mask: x.masked_fill(mask == 0, -1e9).amax(1)),
    "mean": ("mean_tokens", weighted_mean),
    "mean_sqrt_len_tokens": ("mean_sqrt_len_tokens", lambda x, mask: weighted_mean(x, mask) * mask.sum(1).sqrt()),
    "weightedmean": ("weightedmean_tokens", lambda x, mask: weighted_mean(x, mask * torch.ones_like(mask).cumsum(1))),
    "lasttoken": ("lasttoken", lambda x, mask: (x * mask * (mask.cumsum(1) == mask.sum(1, keepdim=True))).sum(1)),
}


def pooling(kind: str, folder: Path) -> Callable[[Any, Any], Any]:
    """The function from the tokens' states and attention_mask to a row for each text."""
    if kind != "Pooling":
        raise Error(f"its Transformer is followed by {kind}, where ptec needs Pooling", remedy=OWN_EXPORT)
    settings = read_json(folder / "config.json")
    modes = settings.get("pooling_mode") or [
        mode for mode, (switch, _) in POOLINGS.items() if settings.get(f"pooling_mode_{switch}")
    ]
    modes = [modes] if isinstance(modes, str) else modes
    if not modes or not set(modes) <= set(POOLINGS):
        raise Error(f"{folder / 'config.json'} names no pooling that ptec knows", [f"it knows {', '.join(POOLINGS)}"])
    if not settings.get("include_prompt", True):
        remedy = f"if your texts have no prompt, set include_prompt to true in {folder / 'config.json'}"
        raise Error("its pooling leaves out a prompt, whose length the program would not know", remedy=remedy)
    return lambda x, mask: torch.cat([POOLINGS[mode][1](x, mask[..., None].to(x.dtype)) for mode in modes], 1)


def with_weights(layer: Any, folder: Path, prefix: str) -> Any:
    safe = folder / "model.safetensors"
    weights = load_file(safe) if safe.exists() else torch.load(folder / "pytorch_model.bin", "cpu", weights_only=True)
    layer.load_state_dict({name.removeprefix(prefix): weight for name, weight in weights.items()})
    return layer


def dense(folder: Path) -> Any:
    settings = read_json(folder / "config.json")
    activation = settings.get("activation_function", "torch.nn.Tanh")
    if not activation.startswith("torch.nn.") or (name := activation.rpartition(".")[2]) not in ACTIVATIONS:
        raise Error(f"its Dense module calls {activation}", [f"ptec knows {', '.join(ACTIVATIONS)}"], OWN_EXPORT)
    if settings.get("use_residual"):
        raise Error("its Dense module has a residual connection, which ptec does not make", remedy=OWN_EXPORT)
    linear = torch.nn.Linear(settings["in_features"], settings["out_features"], settings.get("bias", True))
    return torch.nn.Sequential(with_weights(linear, folder, "linear."), getattr(torch.nn, name)())


def step_after_pooling(kind: str, folder: Path) -> Any:
    if kind == "Dense":
        return dense(folder)
    if kind == "LayerNorm":
        return with_weights(torch.nn.LayerNorm(read_json(folder / "config.json")["dimension"]), folder, "norm.")
    if kind == "Normalize":
        return torch.nn.functional.normalize
    if kind == "Dropout":
        return torch.nn.Identity()
    raise Error(f"ptec does not know the sentence-transformers module {kind}", remedy=OWN_EXPORT)
