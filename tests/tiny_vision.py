"""A tiny SmolVLM with random weights, a tokenizer and a preprocessor's settings."""

import json

import torch

from tiny_text import tiny_tokenizer

TEMPLATE = """{% for message in messages %}{{ message.role[0] }}:{% for part in message.content %}
{{- '<image>' if part.type == 'image' else part.text }}{% endfor %};{% endfor %}a:"""
PICTURE_TOKENS = ["<image>", "<fake_token_around_image>", "<global-img>"]


def seeing_checkpoint(folder, model_type="idefics3", image_size=48):
    """Returns the model and its tokenizer. Only letters have logits, as ExecuTorch's runner hands over each as text."""
    import transformers  # Slow to import, and not always needed.

    transformers.logging.disable_progress_bar()
    folder.mkdir(exist_ok=True)
    tokenizer = tiny_tokenizer(folder, template=TEMPLATE)
    tokenizer.add_special_tokens(PICTURE_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    text = {"model_type": "llama", "vocab_size": 262, "num_key_value_heads": 2, "max_position_embeddings": 512}
    config = transformers.AutoConfig.for_model(
        model_type,
        text_config=sizes | text | {"pad_token_id": 0},
        vision_config=sizes | {"image_size": image_size, "patch_size": 4},
        scale_factor=3,
        image_token_id=tokenizer.token_to_id("<image>"),
        pad_token_id=0,
    )
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.AutoModelForImageTextToText.from_config(config)
        for weight in model.parameters():
            noise = torch.randn_like(weight)
            weight.copy_(weight + noise / 4 if weight.dim() == 1 else noise / weight[0].numel() ** 0.5)
        letters = [tokenizer.token_to_id(letter) for letter in "abcdefghijklmnopqrstuvwxyz"]
        model.lm_head.weight[[k for k in range(262) if k not in letters]] = 0
    model.save_pretrained(folder)
    settings = {"image_processor_type": "Idefics3ImageProcessor", "do_image_splitting": True}
    settings |= {"size": {"longest_edge": 192}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    (folder / "preprocessor_config.json").write_text(json.dumps(settings))
    return model.eval().requires_grad_(False), tokenizer
