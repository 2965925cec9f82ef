"""Whisper on the stock runtime with one thread, driven as the speech runner drives it.

It sets the greedy tokens of ptec's programs beside transformers', and their time beside that of the decoder which
ExecuTorch lowers from transformers' wrapper. Times are the process's own, so a busy machine matters less.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import soundfile  # type: ignore[import-untyped]
import torch
import transformers
from executorch.extension.pybindings.portable_lib import _load_for_executorch, _unsafe_reset_threadpool

MOST_TOKENS = 128


def lower_peer(model: Any, path: Path) -> None:
    from transformers.integrations.executorch import Seq2SeqLMDecoderExportableModuleWithStaticCache as Wrapper

    from peer import lower

    config = model.config
    model.lm_head = model.proj_out
    hidden = torch.zeros(1, config.max_source_positions, config.d_model)
    example = (torch.tensor([[config.decoder_start_token_id]]), hidden, torch.tensor([0]))
    exported = torch.export.export(Wrapper(model, config.max_target_positions, 1).eval(), example, strict=True)
    path.write_bytes(lower(exported).buffer)


def timed(method: Callable[..., Any], *inputs: Any) -> tuple[Any, float]:
    start = time.process_time()
    result = method(*inputs)[0]
    return result, time.process_time() - start


def decode(program: Any, method: str, hidden: Any, config: Any) -> tuple[list[int], list[float]]:
    tokens, seconds = [config.decoder_start_token_id], []
    while tokens[-1] != config.eos_token_id and len(tokens) <= MOST_TOKENS:
        inputs = (torch.tensor([tokens[-1:]]), hidden, torch.tensor([len(tokens) - 1]))
        logits, taken = timed(program.run_method, method, inputs)
        tokens.append(int(logits.numpy().argmax()))
        seconds.append(taken)
    return tokens, seconds


def are_greedy(model: Any, encoded: Any, tokens: list[int]) -> bool:
    """Whether each is transformers' likeliest after those before it, with none forced or suppressed."""
    logits = model(encoder_outputs=encoded, decoder_input_ids=torch.tensor([tokens[:-1]])).logits
    return bool(logits[0].argmax(-1).tolist() == tokens[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("clips", type=Path, help="a folder of WAV files with one channel at 16 kHz")
    parser.add_argument("programs", nargs="+", type=Path)
    parser.add_argument("--peer", type=Path, help="ExecuTorch's decoder, which is written there if it is absent")
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    _unsafe_reset_threadpool(1)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(args.checkpoint).requires_grad_(False)
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(args.checkpoint)
    if args.peer and not args.peer.exists():
        lower_peer(model, args.peer)
    paths = [*args.programs, *([args.peer] if args.peer else [])]
    programs = {path: _load_for_executorch(str(path)) for path in paths}
    rows: dict[Path, list[tuple[bool, float, list[float]]]] = {path: [] for path in paths}
    for clip in sorted(args.clips.glob("*.wav")):
        wave, rate = soundfile.read(clip)
        features = extractor(wave, sampling_rate=rate, return_tensors="pt").input_features
        exact = model.model.encoder(features)
        encoded: list[tuple[Any, float]] = []
        for path, program in programs.items():
            is_peer = path == args.peer
            # The peer is lent the first program's encoder.
            encoded.append(encoded[0] if is_peer else timed(program.run_method, "encoder", (features,)))
            hidden, encoding = encoded[-1]
            tokens, seconds = decode(program, "forward" if is_peer else "text_decoder", hidden, model.config)
            rows[path].append((are_greedy(model, exact, tokens), encoding, seconds))
    for path, clips in rows.items():
        same, encoder, steps = zip(*clips, strict=True)
        print(
            f"{path}: transformers' tokens on {sum(same)} of {len(same)} clips;",
            f"encoder {1000 * statistics.median(encoder):.0f} ms;",
            f"first token {1000 * statistics.median(each[0] for each in steps):.1f} ms;",
            f"later ones {1000 * statistics.median(x for each in steps for x in each[1:]):.1f} ms;",
            f"mean token {1000 * statistics.mean(x for each in steps for x in each):.1f} ms;",
            f"clip {1000 * statistics.median(map(sum, zip(encoder, map(sum, steps), strict=True))):.0f} ms",
        )


if __name__ == "__main__":
    main()
