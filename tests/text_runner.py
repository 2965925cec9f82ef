"""Checkpoints for ExecuTorch's text runner, and the check of what it generates."""

import torch
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

from tiny_text import talking_checkpoint


def spelling_checkpoint(folder, **config):
    """Only letters have logits, as the runner hands Python each token as text."""
    model, tokenizer = talking_checkpoint(folder, tie_word_embeddings=False, **config)
    letters = [tokenizer.token_to_id(letter) for letter in "abcdefghijklmnopqrstuvwxyz"]
    model.lm_head.weight[[k for k in range(259) if k not in letters]] = 0
    model.save_pretrained(folder)
    return model, tokenizer


def check_transformers_tokens(pte, folder, model, tokenizer):
    prompt, pieces = "onceuponatimeinalandfaraway", []
    ids = tokenizer.encode(prompt, add_special_tokens=False).ids
    expected = model.generate(torch.tensor([ids]), max_new_tokens=20, do_sample=False)[0, len(ids) :]
    config = GenerationConfig(echo=False, max_new_tokens=20, temperature=0.0)
    TextLLMRunner(str(pte), str(folder / "tokenizer.json")).generate(prompt, config, pieces.append)
    assert "".join(pieces) == tokenizer.decode(expected.tolist())
