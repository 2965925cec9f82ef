"""Tiny models with an encoder and a decoder, with random weights, and clips for them."""

import json

import numpy as np
import soundfile
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from sample_files import recording

WORDS = [f"Ġw{k}" for k in range(60)]
LANGUAGES = ["<|en|>", "<|fr|>", "<|de|>"]
TASKS = ["<|translate|>", "<|transcribe|>", "<|startoflm|>", "<|startofprev|>", "<|nospeech|>", "<|notimestamps|>"]
SPECIAL = ["<|endoftext|>", "<|startoftranscript|>", *LANGUAGES, *TASKS]
TOKEN = {word: k for k, word in enumerate(WORDS + SPECIAL)}
END, START, NO_SPEECH, FIRST_TIME = TOKEN["<|endoftext|>"], TOKEN["<|startoftranscript|>"], len(TOKEN) - 2, len(TOKEN)
# A window has this many frames, of 20 ms each.
FRAMES, RATE = 50, 16000


def randomized(model):
    """As transformers starts them, biases and gains do nothing and attention is even, which would hide mistakes."""
    for weight in model.parameters():
        noise = torch.randn_like(weight)
        weight.data = weight.data + noise / 4 if weight.dim() == 1 else noise / weight[0].numel() ** 0.5
    return model.eval().requires_grad_(False)


def tiny_whisper(folder, *, multilingual=True, change=None, **config):
    """Saves the model, after `change` has seen it, with a tokenizer and a feature extractor. Returns the model."""
    import transformers  # Slow to import, and not always needed.

    transformers.logging.disable_progress_bar()
    tokens = {"decoder_start_token_id": START, "eos_token_id": END, "bos_token_id": END, "pad_token_id": END}
    sizes = {"vocab_size": FIRST_TIME + FRAMES + 1, "d_model": 64, "encoder_ffn_dim": 96, "decoder_ffn_dim": 128}
    sizes |= {"encoder_layers": 2, "decoder_layers": 3, "encoder_attention_heads": 2, "decoder_attention_heads": 4}
    sizes |= {"max_source_positions": FRAMES, "max_target_positions": 24, "begin_suppress_tokens": None}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        settings = transformers.WhisperConfig(**sizes | tokens | config)
        model = randomized(transformers.WhisperForConditionalGeneration(settings))
        if change:
            change(model)
    model.save_pretrained(folder)
    generation = tokens | {
        "is_multilingual": multilingual,
        "max_length": settings.max_target_positions,
        "no_timestamps_token_id": FIRST_TIME - 1,
        "max_initial_timestamp_index": 5,
        "suppress_tokens": [1, 2, 7, *range(START, FIRST_TIME - 1)],
        "begin_suppress_tokens": [3, END],
    }
    if multilingual:
        generation["lang_to_id"] = {name: TOKEN[name] for name in LANGUAGES}
        generation["task_to_id"] = {name: TOKEN[f"<|{name}|>"] for name in ("translate", "transcribe")}
    (folder / "generation_config.json").write_text(json.dumps(generation))
    model.generation_config = transformers.GenerationConfig.from_pretrained(folder)
    tokenizer = Tokenizer(models.BPE(TOKEN, []))
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.ByteLevel(), decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    tokenizer.save(str(folder / "tokenizer.json"))
    return model


def tiny_t5(folder, **config):
    import transformers

    transformers.logging.disable_progress_bar()
    sizes = {"vocab_size": 96, "d_model": 64, "d_kv": 8, "d_ff": 96, "num_layers": 2, "num_decoder_layers": 3}
    sizes |= {"num_heads": 4, "relative_attention_num_buckets": 8, "relative_attention_max_distance": 16}
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(0)
        model = transformers.T5ForConditionalGeneration(transformers.T5Config(**sizes | config))
        if config.get("tie_word_embeddings") is False:
            model.lm_head = torch.nn.Linear(64, 96, bias=False)
        randomized(model).save_pretrained(folder)
    return model


def wave(seconds=0.8, seed=0):
    """Each seed has a pitch of its own."""
    return recording(RATE, seconds, seed + 1, seed)[:, seed].astype(np.float32)


def features(samples, bins=80):
    import transformers

    extractor = transformers.WhisperFeatureExtractor(feature_size=bins, chunk_length=FRAMES // 50)
    return extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features


def clips(folder, count):
    folder.mkdir(parents=True)
    for k in range(count):
        soundfile.write(folder / f"{k}.wav", wave(seed=k), RATE, subtype="FLOAT")
    return folder
