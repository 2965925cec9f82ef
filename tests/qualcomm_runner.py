"""Drives a program on the stock runtime as Qualcomm's LLM runner does. Each assertion is a place where that aborts."""

import ctypes

import torch

from stock import QNN_LIBS

# By ExecuTorch's ScalarType.
DTYPES = {0: torch.uint8, 3: torch.int32, 4: torch.int64, 6: torch.float32, 27: torch.uint16}
SHOWN_AND_HIDDEN = {torch.uint16: (65535, 0), torch.uint8: (255, 0), torch.float32: (0, -65535)}
FIRST_CACHE = 3


class Method:
    def __init__(self, program, name, layers):
        self.method = program.load_method(name)
        meta = self.method.metadata
        assert (meta.num_inputs(), meta.num_outputs()) == (FIRST_CACHE + 2 * layers, 1 + 2 * layers)
        inputs = [meta.input_tensor_meta(k) for k in range(meta.num_inputs())]
        outputs = [meta.output_tensor_meta(k) for k in range(meta.num_outputs())]
        assert not any(each.is_memory_planned() for each in outputs)
        self.copies_inputs = any(each.is_memory_planned() for each in inputs)
        _, _, self.length, self.context = inputs[1].sizes()
        _, self.heads, self.width, _ = outputs[1].sizes()
        n, past, heads, width = self.length, self.context - self.length, self.heads, self.width
        assert [each.sizes() for each in inputs] == [
            *[(1, n), (1, 1, n, self.context), (1, n)],
            *[(1, heads, width, past)] * layers,
            *[(1, heads, past, width)] * layers,
        ]
        assert outputs[0].sizes()[:2] == (1, n)
        new = [(1, heads, width, n)] * layers + [(1, heads, n, width)] * layers
        assert [each.sizes() for each in outputs[1:]] == new
        self.tokens, self.mask, positions = (DTYPES[each.dtype()] for each in inputs[:FIRST_CACHE])
        (self.cache,) = {DTYPES[each.dtype()] for each in inputs[FIRST_CACHE:] + outputs[1:]}
        assert self.tokens in (torch.int32, torch.int64) and positions == torch.int32
        assert {self.mask, self.cache} <= set(SHOWN_AND_HIDDEN)
        # Integer logits would be sampled with no scale.
        assert DTYPES[outputs[0].dtype()] == torch.float32
        self.buffer = torch.zeros(1, n, dtype=self.tokens)


class Runner:
    """In hybrid mode, with the model name llama3, as on Android."""

    def __init__(self, path):
        from executorch.runtime import Runtime

        for library in ("libQnnHtp.so", "libQnnSystem.so"):
            ctypes.CDLL(str(QNN_LIBS / library))
        self.program = Runtime.get().load_program(path)
        (self.layers,) = self.program.load_method("get_n_layers").execute([])
        self.prefill = Method(self.program, "prefill_forward", self.layers)
        self.decode = Method(self.program, "kv_forward", self.layers)
        assert self.decode.length == 1 and self.prefill.length < self.prefill.context
        for same in ("context", "heads", "width", "tokens", "mask", "cache"):
            assert getattr(self.prefill, same) == getattr(self.decode, same)
        self.context, self.stored = self.decode.context, 0
        # Zero bytes, whatever the zero point is. Each has its positions on axis 2.
        sizes = 1, self.decode.heads, self.context, self.decode.width
        self.caches = [torch.zeros(sizes, dtype=self.decode.cache) for _ in range(2 * self.layers)]

    def call(self, method, tokens):
        n, count, past = method.length, len(tokens), self.context - method.length
        method.buffer[0, :count] = torch.tensor(tokens)
        shown = torch.cat([(torch.arange(past) < self.stored).expand(n, past), torch.ones(n, n).tril().bool()], 1)
        mask = torch.where(shown, *SHOWN_AND_HIDDEN[method.mask]).to(method.mask)[None, None]
        positions = torch.arange(self.stored, self.stored + n, dtype=torch.int32)[None]
        keys, values = self.caches[: self.layers], self.caches[self.layers :]
        caches = [each[:, :, :past].mT.contiguous() for each in keys]
        caches += [each[:, :, :past].contiguous() for each in values]
        logits, *fresh = method.method.execute([method.buffer, mask, positions, *caches])
        for k, (cache, new) in enumerate(zip(self.caches, fresh, strict=True)):
            cache[:, :, self.stored : self.stored + count] = (new.mT if k < self.layers else new)[:, :, :count]
        self.stored += count
        return logits[0, :count].clone()

    def read(self, prompt):
        """The logits after each of its tokens."""
        n = self.prefill.length
        assert self.stored + len(prompt) <= self.context - n
        return torch.cat([self.call(self.prefill, prompt[at : at + n]) for at in range(0, len(prompt), n)])

    def step(self, token):
        assert self.stored < self.context - 1
        return self.call(self.decode, [token])
