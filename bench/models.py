"""models.py NAME FOLDER: exports one of the benchmark's models as FOLDER/model.pt2, with FOLDER/inputs_0.npz.

Trained weights are downloaded from Hugging Face where a name is given below; the other models keep random ones.
The inputs are random: time and memory do not depend on them.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers


class Pick(torch.nn.Module):  # type: ignore[misc]
    """A Hugging Face model with positional inputs and only its first output."""

    def __init__(self, model: torch.nn.Module, *names: str) -> None:
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def settled(model: torch.nn.Module) -> torch.nn.Module:
    """Gives untrained batch norms real statistics. Otherwise the signal fades to denormals, which are slow."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, 3, 224, 224))
    return model


def model_and_inputs(name: str) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    image = (torch.randn(1, 3, 224, 224),)
    match name:
        case "resnet18" | "resnet50":
            return timm.create_model(f"{name}.a1_in1k", pretrained=True), image
        case "mobilenet_v2":
            return settled(torchvision.models.mobilenet_v2()), image
        case "mobilenet_v3":
            return settled(torchvision.models.mobilenet_v3_small()), image
        case "convnext":
            return timm.create_model("convnext_atto", ls_init_value=0.5), image
        case "swin":
            return torchvision.models.swin_t(), image
        case "vit":
            model = transformers.AutoModelForImageClassification.from_pretrained("google/vit-base-patch16-224")
            return Pick(model, "pixel_values"), image
        case "minilm":
            model = transformers.AutoModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
            tokens, mask = torch.randint(1000, 20000, (1, 128)), (torch.arange(128) < 100).long()[None]
            return Pick(model, "input_ids", "attention_mask"), (tokens, mask)
        case "whisper_encoder":
            model = transformers.AutoModel.from_pretrained("openai/whisper-tiny")
            return Pick(model.encoder, "input_features"), (0.5 * torch.randn(1, 80, 3000),)
    sys.exit(f"there is no model called {name}")


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model, inputs = model_and_inputs(name)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(model.eval(), inputs), folder / "model.pt2")
    np.savez(folder / "inputs_0.npz", *(x.numpy() for x in inputs))  # Last, so that it marks a finished export.


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
