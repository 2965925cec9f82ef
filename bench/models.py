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


def settled(model: torch.nn.Module, size: int = 224) -> torch.nn.Module:
    """Gives untrained batch norms real statistics. Otherwise the signal fades to denormals, which are slow."""
    for module in model.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = None
    with torch.no_grad():
        model.train()(torch.randn(8, 3, size, size))
    return model


def on_image(model: torch.nn.Module, size: int) -> tuple[torch.nn.Module, tuple[Any, ...]]:
    return settled(model, size), (torch.randn(1, 3, size, size),)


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
        case "densenet121" | "efficientnet_b0" | "ghostnet_100" | "poolformer_s12" | "regnety_004":
            return on_image(timm.create_model(name), 224)
        case "mobilevit_xxs":
            return on_image(timm.create_model(name), 256)
        case "deeplab_mobile":
            config = transformers.MobileNetV2Config(output_stride=16, num_labels=21, initializer_range=0.1)
            return on_image(Pick(transformers.MobileNetV2ForSemanticSegmentation(config), "pixel_values"), 257)
        case "segformer":
            config = transformers.SegformerConfig(num_labels=19)
            return on_image(Pick(transformers.SegformerForSemanticSegmentation(config), "pixel_values"), 256)
        case "t5_encoder":
            # With the other form of attention, PyTorch cannot turn the export into ONNX.
            model = transformers.T5EncoderModel(transformers.T5Config(attn_implementation="eager"))
            return Pick(model, "input_ids"), (torch.randint(32000, (1, 128)),)
        case "wav2vec2":
            model = transformers.Wav2Vec2ForCTC(transformers.Wav2Vec2Config())
            return Pick(model, "input_values"), (torch.randn(1, 16000),)
    sys.exit(f"there is no model called {name}")


def export(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model, inputs = model_and_inputs(name)
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(model.eval(), inputs), folder / "model.pt2")
    np.savez(folder / "inputs_0.npz", *(x.numpy() for x in inputs))  # Last, so that it marks a finished export.


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]))
