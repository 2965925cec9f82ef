"""ExecuTorch's text runner, which phone apps use, on a program from a checkpoint."""

import torch
from executorch.extension.llm.runner import GenerationConfig, TextLLMRunner

from harness import ptec
from tiny_text import talking_checkpoint


def test_it_gives_transformers_tokens_after_a_prompt_of_several_chunks(tmp_path):
    # Only letters have logits, as the runner hands Python each token as text.
    model, tokenizer = talking_checkpoint(tmp_path, tie_word_embeddings=False)
    letters = [tokenizer.token_to_id(letter) for letter in "abcdefghijklmnopqrstuvwxyz"]
    model.lm_head.weight[[k for k in range(259) if k not in letters]] = 0
    model.save_pretrained(tmp_path)
    pte = tmp_path / "m.pte"
    assert ptec("compile", tmp_path, "--chunk", 8, "-o", pte).returncode == 0

    prompt, pieces = "onceuponatimeinalandfaraway", []
    ids = tokenizer.encode(prompt, add_special_tokens=False).ids
    expected = model.generate(torch.tensor([ids]), max_new_tokens=20, do_sample=False)[0, len(ids) :]
    config = GenerationConfig(echo=False, max_new_tokens=20, temperature=0.0)
    TextLLMRunner(str(pte), str(tmp_path / "tokenizer.json")).generate(prompt, config, pieces.append)
    assert "".join(pieces) == tokenizer.decode(expected.tolist())
