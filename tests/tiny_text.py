"""Tiny tokenizers, and a checkpoint that has one."""

import json

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

from checkpoints import tiny_checkpoint

SPECIAL = ["<pad>", "<s>", "</s>"]
TEMPLATE = """{{ bos_token }}
{% for message in messages %}
  {% if message.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}
  {% if not message.content %}{% continue %}{% endif %}
  {% generation %}{{ message.role[0] }}:{{ message.content | tojson if quote else message.content }}{% endgeneration %}
  {{- eos_token }}
{% endfor %}
{% if add_generation_prompt %}a:{% endif %}"""


def tiny_tokenizer(folder, style="bytes", template=TEMPLATE):
    """A token for each byte: as GPT-2 spells them, or with the style "pieces" as SentencePiece does."""
    if style == "bytes":
        words = SPECIAL + sorted(pre_tokenizers.ByteLevel.alphabet())
    else:
        words = SPECIAL + [f"<0x{byte:02X}>" for byte in range(256)] + ["▁"]
    tokenizer = Tokenizer(models.BPE({word: k for k, word in enumerate(words)}, [], byte_fallback=style != "bytes"))
    if style == "bytes":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        tokenizer.decoder = decoders.ByteLevel()
    else:
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": template}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    return tokenizer


def talking_checkpoint(folder, **config):
    """Returns the model and its tokenizer."""
    model = tiny_checkpoint(folder, **{"vocab_size": 259, "max_position_embeddings": 128} | config)
    return model, tiny_tokenizer(folder)
