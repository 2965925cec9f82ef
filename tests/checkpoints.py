"""Tiny language models with random weights, saved as transformers saves them."""

import json
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load_file, save_file

from harness import ptec

SIZES = {
    "vocab_size": 96,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 64,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}
VISION = {"hidden_size": 16, "intermediate_size": 8}
QWEN_VISION = {
    "vision_config": VISION | {"depth": 1, "num_heads": 1, "out_hidden_size": 64, "num_position_embeddings": 4}
}
GEMMA_VISION = {
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "num_key_value_heads": 1,
    "position_embedding_size": 4,
}
MULTIMODAL = {"qwen3_5": QWEN_VISION, "qwen3_5_moe": QWEN_VISION, "gemma4": {"vision_config": VISION | GEMMA_VISION}}


def tiny_checkpoint(folder, architecture="llama", *, dtype=torch.float32, shard_size="1GB", **config):
    """Saves a model of this model_type in `folder`, and returns it in f32. `config` adds to SIZES, or overrides it."""
    import transformers  # Slow to import, and not always needed.

    transformers.logging.disable_progress_bar()
    settings = SIZES | ({"head_dim": 16} if architecture in ("qwen3", "gemma3_text", "gemma3") else {}) | config
    if architecture == "gemma3":
        vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        settings = {"text_config": settings, "vision_config": vision | {"image_size": 32}, "mm_tokens_per_image": 4}
    elif architecture in MULTIMODAL:
        settings = {"text_config": settings} | MULTIMODAL[architecture]
    loader = (
        transformers.AutoModelForImageTextToText if architecture in MULTIMODAL else transformers.AutoModelForCausalLM
    )
    # Only eager attention has a softcap.
    attention = {"attn_implementation": "eager"} if architecture == "gemma2" else {}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = loader.from_config(transformers.AutoConfig.for_model(architecture, **settings), **attention)
        for name, buffer in model.named_buffers():
            if name.endswith("layer_scalar"):
                buffer.uniform_(0.5, 1.5)
        # As transformers starts them, biases and gains do nothing and attention is even, which would hide mistakes.
        for name, weight in model.named_parameters():
            noise = torch.randn_like(weight)
            weight.copy_(weight + noise / 4 if weight.dim() == 1 else noise / weight.shape[-1] ** 0.5)
            if name.endswith("A_log"):  # Some heads are to remember the whole text, and others to forget at once.
                weight.copy_(torch.linspace(-6, 3, len(weight)))
            weight.data = weight.data.to(dtype)
    model.save_pretrained(folder, max_shard_size=shard_size)
    return model.float().eval().requires_grad_(False)


def tiny_adapter(model: torch.nn.Module, folder: Path, *, pickled: bool = False, **settings: Any) -> torch.nn.Module:
    """Gives the model a LoRA adapter with random weights, and saves that in `folder`. `settings` are LoraConfig's."""
    import peft

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(1)
        defaults = {"task_type": "CAUSAL_LM", "r": 4, "lora_alpha": 12, "target_modules": "all-linear"}
        adapted = peft.get_peft_model(model, peft.LoraConfig(**defaults | settings))
        # As peft starts it, an adapter does nothing.
        for weight in adapted.parameters():
            if weight.requires_grad:
                weight += torch.randn_like(weight) / 16
    adapted.save_pretrained(folder, safe_serialization=not pickled)
    return adapted.eval().requires_grad_(False)


def compiled(folder, *flags):
    pte = folder.with_suffix(".out")
    done = ptec("compile", folder, "-o", pte, *flags)
    assert done.returncode == 0, done.stderr
    return pte


def refusal(folder, *flags):
    done = ptec("compile", folder, *flags)
    assert done.returncode == 1, done.stderr
    assert not folder.with_suffix(".pte").exists()
    return done.stderr


def edit_json(path, without=(), **changes):
    kept = {key: value for key, value in json.loads(path.read_text()).items() if key not in without}
    path.write_text(json.dumps(kept | changes))


def edit_tensors(folder, edit):
    tensors = {name: tensor.clone() for name, tensor in load_file(folder / "model.safetensors").items()}
    edit(tensors)
    save_file(tensors, folder / "model.safetensors")
