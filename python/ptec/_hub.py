"""Which checkpoints PyTorch can export for ptec, and the files that this takes. The command runs this too."""

import json
import re
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ._errors import Error
from ._text import PROCESSOR_FILES, download, download_into, download_tensors, has_any, json_source, read_json

INSTALL = "install it with: pip install 'ptec[hub]'"
OWN_EXPORT = "export the part that you need with torch.export, and compile the .pt2"
# What transformers makes a tokenizer from, where there is no tokenizer.json.
VOCABULARY_FILES = ["vocab.txt", "vocab.json", "merges.txt", "spiece.model", "sentencepiece.bpe.model", "spm.model"]
# The outputs that are kept, by how the name of the architecture ends.
OUTPUTS = {
    "ForSequenceClassification": ("logits",),
    "ForTokenClassification": ("logits",),
    "ForQuestionAnswering": ("start_logits", "end_logits"),
    "ForMaskedLM": ("logits", "last_hidden_state"),
    "ForImageClassification": ("logits",),
    "ForImageClassificationWithTeacher": ("logits",),
    "ForObjectDetection": ("logits", "pred_boxes"),
    "ForSegmentation": ("logits", "pred_boxes", "pred_masks"),
    "ForSemanticSegmentation": ("logits",),
    "ForInstanceSegmentation": ("class_queries_logits", "masks_queries_logits"),
    "ForUniversalSegmentation": ("class_queries_logits", "masks_queries_logits"),
    "ForDepthEstimation": ("predicted_depth",),
    "ForCTC": ("logits",),
    "ForCausalLM": ("logits",),
    "LMHeadModel": ("logits",),
    "ModelWithProjection": ("image_embeds", "text_embeds"),
    "ForPreTraining": ("last_hidden_state", "pooler_output"),
    "Model": ("last_hidden_state", "pooler_output"),
}


@dataclass
class Checkpoint:
    folder: Path  # Of its config.json.
    config: dict[str, Any]
    modules: list[tuple[str, Path]]  # Those that sentence-transformers runs after the model: each class and folder.

    @property
    def is_timm(self) -> bool:
        return "architecture" in self.config and self.config.get("model_type") in (None, "timm_wrapper")

    @property
    def architecture(self) -> str:
        """Empty if it names none, which means the model without a head."""
        names = self.config.get("architectures")
        return str(names[0]) if isinstance(names, list) and names else ""

    @property
    def is_decoder(self) -> bool:
        return not self.modules and self.architecture.endswith(("ForCausalLM", "LMHeadModel"))

    @property
    def outputs(self) -> tuple[str, ...]:
        name = "Model" if self.modules else self.architecture or "Model"
        return next((outputs for ending, outputs in OUTPUTS.items() if name.endswith(ending)), ())


def sentence_modules(folder: Path) -> list[tuple[str, Path]]:
    """The class and folder of each entry in modules.json. A class is only ever a name to ptec."""
    path = folder / "modules.json"
    if not path.exists():
        return []
    try:
        entries = [(str(entry["type"]), str(entry["path"])) for entry in json.loads(json_source(path))]
    except (ValueError, TypeError, KeyError, RecursionError):
        raise Error(f"{path} is not a list of modules, each with a type and a path") from None
    for kind, place in entries:
        if not kind.startswith("sentence_transformers."):
            raise Error(f"its module {kind} is the checkpoint's own code, which ptec never runs", remedy=OWN_EXPORT)
        if not re.fullmatch(r"(\w[\w.-]*)?", place):
            raise Error(f"{path} has a module in {place}, which is not the name of a folder beside it")
    modules = [(kind.rpartition(".")[2], folder / place) for kind, place in entries]
    if not modules or modules[0][0] != "Transformer":
        raise Error("ptec exports a sentence-transformers model only if it starts with a Transformer", [], OWN_EXPORT)
    return modules


def exportable(folder: Path) -> Checkpoint:
    """Refuses what it can without the weights, and without importing anything."""
    modules = sentence_modules(folder)
    inner = modules[0][1] if modules else folder
    checkpoint = Checkpoint(inner, read_json(inner / "config.json"), modules[1:])
    if not checkpoint.outputs:
        kinds = "encoders, embedders, classifiers, question answering, detectors, segmenters, CTC models and decoders"
        raise Error(f"ptec neither builds nor exports a {checkpoint.architecture}", [f"it exports {kinds}"], OWN_EXPORT)
    if checkpoint.config.get("quantization_config"):
        raise Error("it is quantized already", remedy="ptec can quantize the float checkpoint that it was made from")
    if missing := [name for name in ("torch", "timm" if checkpoint.is_timm else "transformers") if not find_spec(name)]:
        raise Error(
            f"ptec does not build this model itself, and exporting it needs {' and '.join(missing)}", [], INSTALL
        )
    return checkpoint


def download_for_export(name: str, folder: Path) -> None:
    """Completes the hub's snapshot in `folder`, which has the settings."""
    for _, inside in sentence_modules(folder):
        settings = ["config.json", "sentence_bert_config.json", "tokenizer.json", "tokenizer_config.json"]
        download_into(name, folder, inside, settings)
    checkpoint = exportable(folder)
    if not has_any(checkpoint.folder, ["tokenizer.json"]) and not checkpoint.architecture.endswith("ForCTC"):
        download_into(name, folder, checkpoint.folder, [*VOCABULARY_FILES, "added_tokens.json"])
    for inside in [checkpoint.folder, *(place for kind, place in checkpoint.modules if kind in ("Dense", "LayerNorm"))]:
        download_tensors(name, folder, inside)


def preprocessor_folder(name: str) -> str:
    """Where the hub's cache has this model's settings for pictures or sound."""
    return str(download(name, ["config.json", *PROCESSOR_FILES]))
