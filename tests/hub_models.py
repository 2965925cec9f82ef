"""Tiny checkpoints with random weights, of kinds that ptec has PyTorch export."""

import json

import torch
from safetensors.torch import save_file

from tiny_text import tiny_tokenizer

ENCODER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}
TEXT = ENCODER | {"vocab_size": 259, "max_position_embeddings": 40, "pad_token_id": 0, "initializer_range": 0.2}


def edit_json(path, **changes):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def tiny_model(folder, architecture, **config):
    """Saves transformers' class of that name, and returns it."""
    import transformers  # Slow to import, and not always needed.

    transformers.logging.disable_progress_bar()
    kind = getattr(transformers, architecture)
    model = kind(kind.config_class(**config)).eval().requires_grad_(False)
    model.save_pretrained(folder)
    if model.main_input_name == "input_ids":
        tiny_tokenizer(folder)
        edit_json(folder / "tokenizer_config.json", tokenizer_class="PreTrainedTokenizerFast", pad_token="<pad>")
    return model


def list_modules(folder, *kinds):
    entries = [{"type": f"sentence_transformers.models.{kind}", "path": f"{k}_{kind}"} for k, kind in enumerate(kinds)]
    entries[0]["path"] = ""
    (folder / "modules.json").write_text(json.dumps(entries))


def tiny_embedder(folder):
    """Mean pooling, a dense layer and normalizing. Returns the function of input_ids and attention_mask that it is."""
    model, dense = tiny_model(folder, "BertModel", **TEXT), torch.nn.Linear(32, 16).requires_grad_(False)
    list_modules(folder, "Transformer", "Pooling", "Dense", "Normalize")
    edit_json(folder / "sentence_bert_config.json", max_seq_length=24)
    edit_json(folder / "1_Pooling/config.json", pooling_mode_mean_tokens=True, pooling_mode_cls_token=False)
    activation = "torch.nn.modules.activation.Tanh"
    edit_json(folder / "2_Dense/config.json", in_features=32, out_features=16, activation_function=activation)
    save_file(dense.state_dict(prefix="linear."), folder / "2_Dense/model.safetensors")

    def embed(ids, mask):
        rows = torch.stack([model(row[kept == 1][None])[0][0].mean(0) for row, kept in zip(ids, mask, strict=True)])
        return torch.nn.functional.normalize(dense(rows).tanh())

    return embed


def tiny_timm(folder):
    import timm

    settings = {"input_size": (3, 32, 32), "crop_pct": 0.9, "mean": (0.4, 0.5, 0.6), "std": (0.2, 0.3, 0.25)}
    model = timm.create_model("test_resnet", num_classes=10, pretrained_cfg_overlay=settings).eval()
    edit_json(folder / "config.json", architecture="test_resnet", num_classes=10, pretrained_cfg=model.pretrained_cfg)
    save_file(model.state_dict(), folder / "model.safetensors")
    return model.requires_grad_(False)
