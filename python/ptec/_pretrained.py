"""Loads a checkpoint with the classes that transformers and timm have. None of its own code is run."""

import pickle
from pathlib import Path
from typing import Any

import torch

from ._errors import Error
from ._hub import OWN_EXPORT, VOCABULARY_FILES, Checkpoint
from ._text import WEIGHTS_FILES, has_any

NO_CODE = {"trust_remote_code": False, "local_files_only": True}
FOR_TRAINING = ("num_batches_tracked", "masked_spec_embed", "mask_token")


def class_of(checkpoint: Checkpoint) -> Any:
    import transformers

    name, model_type = checkpoint.architecture, checkpoint.config.get("model_type")
    is_known = model_type in transformers.CONFIG_MAPPING
    found = getattr(transformers, name, None) if name else transformers.AutoModel
    is_model = isinstance(found, type) and issubclass(found, transformers.PreTrainedModel)
    if not is_known or (name and not is_model) or (not name and "auto_map" in checkpoint.config):
        what = f"transformers {transformers.__version__} has no {name or model_type}"
        if "auto_map" in checkpoint.config:
            raise Error("it needs the checkpoint's own code, which ptec never runs", [what], OWN_EXPORT)
        raise Error(f"{what} of the type {model_type}", remedy="a newer one may: pip install --upgrade transformers")
    is_headless = name.endswith("ForPreTraining") or (checkpoint.modules and not name.endswith("EncoderModel"))
    return transformers.AutoModel if is_headless else found


def from_transformers(checkpoint: Checkpoint) -> Any:
    import transformers

    loader = class_of(checkpoint)
    config = transformers.AutoConfig.from_pretrained(checkpoint.folder, **NO_CODE)
    # The file may ask for FlashAttention, or for a kernel from the hub.
    config._attn_implementation = None
    config.use_cache, config.return_dict = checkpoint.is_decoder, True
    model, found = loader.from_pretrained(
        checkpoint.folder, config=config, dtype=torch.float32, weights_only=True, output_loading_info=True, **NO_CODE
    )
    # transformers fills in what is missing with random numbers.
    missing = sorted(name for name in found["missing_keys"] if not name.endswith(FOR_TRAINING))
    if missing and all(name.startswith("pooler.") for name in missing) and model.base_model is model:
        model.pooler = None
    elif missing:
        remedy = "check that config.json and the weights belong together"
        raise Error(f"it has no tensor called {missing[0]}", [f"{len(missing)} are missing in all"], remedy)
    return model


def from_timm(checkpoint: Checkpoint) -> Any:
    import timm

    if not timm.is_model(name := str(checkpoint.config["architecture"])):
        raise Error(f"timm {timm.__version__} has no {name}", remedy="a newer one may: pip install --upgrade timm")
    return timm.create_model(f"local-dir:{checkpoint.folder.absolute()}", pretrained=True)


def require_only_tensors(file: Path) -> None:
    """The libraries would refuse it too, but with the advice to unpickle it unsafely."""
    try:
        torch.load(file, "meta", weights_only=True)
    except pickle.UnpicklingError:
        message = f"{file.name} is damaged, or is a pickle with more than tensors, which ptec never runs"
        raise Error(message, remedy="use a copy of the model that has model.safetensors") from None


def load_model(checkpoint: Checkpoint) -> Any:
    if not has_any(checkpoint.folder, WEIGHTS_FILES):
        raise Error("it has neither model.safetensors nor pytorch_model.bin", remedy="download the weights too")
    for folder in [checkpoint.folder, *(place for _, place in checkpoint.modules)]:
        if not has_any(folder, ["model.safetensors*"]):
            for file in folder.glob("pytorch_model*.bin"):
                require_only_tensors(file)
    return (from_timm if checkpoint.is_timm else from_transformers)(checkpoint).eval().requires_grad_(False)


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    """None if it has none."""
    import transformers

    if not has_any(checkpoint.folder, ["tokenizer.json", *VOCABULARY_FILES]):
        return None
    return transformers.AutoTokenizer.from_pretrained(checkpoint.folder, **NO_CODE)
