"""generate.py PROGRAM.pte COUNT TOKEN ...: continues the tokens greedily, with a language model compiled for the NPU.

It is the host's side of the convention in docs/qnn.md. An app does the same through ExecuTorch's C++ or Java API.
"""

import ctypes
import importlib.util
import itertools
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import torch
from executorch.runtime import Runtime

FIRST_CACHE = 3  # The inputs before it are tokens, position and count.
DTYPES = {1: torch.int8, 2: torch.int16, 5: torch.float16, 6: torch.float32}  # By ExecuTorch's ScalarType.


class Decoder:
    """One text, and the caches that hold what the model has read of it."""

    def __init__(self, path: Path) -> None:
        self.program = Runtime.get().load_program(path)
        self.prefill = self.program.load_method("prefill")
        self.decode = self.program.load_method("decode")
        (self.context,) = self.constants("get_max_context_len")
        (self.chunk,) = self.constants("get_max_seq_len")
        self.stop_tokens = self.constants("get_eos_ids") if "get_eos_ids" in self.program.method_names else []
        self.position = 0
        # The caches hold what the methods give, so their scales are not needed. A zero point stands for 0.
        self.caches = []
        for k, zero_point in enumerate(self.constants("get_cache_zero_points")):
            meta = self.decode.metadata.input_tensor_meta(FIRST_CACHE + k)
            self.caches.append(torch.full(meta.sizes(), zero_point, dtype=DTYPES[meta.dtype()]))

    def constants(self, name: str) -> list[int]:
        return list(self.program.load_method(name).execute([]))

    def read(self, tokens: Sequence[int]) -> torch.Tensor:
        """Adds the tokens to the text, and returns the logits for the one after them."""
        if not 0 < len(tokens) <= self.context - self.position:
            raise ValueError(f"there is room for 1 to {self.context - self.position} tokens, not {len(tokens)}")
        for first in range(0, len(tokens), self.chunk):
            logits = self.call(tokens[first : first + self.chunk])
        return logits

    def call(self, tokens: Sequence[int]) -> torch.Tensor:
        count = len(tokens)
        method, length = (self.decode, 1) if count == 1 else (self.prefill, self.chunk)
        padded = torch.tensor([[*tokens, *[0] * (length - count)]])
        logits, *fresh = method.execute([padded, torch.tensor([self.position]), torch.tensor([count]), *self.caches])
        for k, (cache, new) in enumerate(zip(self.caches, fresh, strict=True)):
            axis = 3 if k % 2 == 0 else 2  # Keys have their positions last.
            cache.narrow(axis, self.position, count).copy_(new.narrow(axis, 0, count))
        self.position += count
        # There is one row, or with --all-logits one for each token.
        return logits[0, min(count, logits.shape[1]) - 1].clone()

    def generate(self, prompt: Sequence[int]) -> Iterator[int]:
        """The likeliest tokens, up to a stop token or until the caches are full."""
        tokens = prompt
        while (token := int(self.read(tokens).argmax())) not in self.stop_tokens:
            yield token
            if self.position == self.context:
                return
            tokens = [token]


def load_emulator() -> None:
    """The runtime asks for Qualcomm's libraries by name. Those of an onnxruntime-qnn wheel are on no search path."""
    if (wheel := importlib.util.find_spec("onnxruntime_qnn")) and wheel.origin:
        for library in ("libQnnHtp.so", "libQnnSystem.so"):
            ctypes.CDLL(str(Path(wheel.origin).with_name(library)))


def main() -> None:
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    count, *prompt = map(int, sys.argv[2:])
    load_emulator()
    tokens = list(itertools.islice(Decoder(Path(sys.argv[1])).generate(prompt), count))
    print("tokens:", *tokens)


if __name__ == "__main__":
    main()
