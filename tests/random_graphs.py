"""Seeded random graphs, with shared values, views, writes, mixed layouts and dynamic sizes, on every route.

python tests/random_graphs.py --minutes 60 [--first SEED]
"""

import argparse
import copy
import itertools
import logging
import random
import sys
import time

import torch
import torch.nn.functional as F
from torch.export import Dim
from torch.utils._pytree import tree_leaves

from harness import Fn, check, mismatch

# Each step is an expression in x and y (earlier values), a and b (axes of x), k (1 to 3) and w(...) (a new weight).
STEPS = [
    # Views, which later writes go through.
    *["x.transpose({a}, {b})", "x.movedim({a}, {b})", "x.unsqueeze({a})", "x.flatten({a})", "x.select({a}, -1)"],
    *["x.narrow({a}, 1, x.shape[{a}] - 1)", "x[..., ::2]", "x[:, {k}:]", "x.unflatten({a}, (2, -1))", "x.squeeze({a})"],
    *[
        "x.chunk(2, {a})[-1]",
        "x.reshape(-1, x.shape[{a}])",
        "x.contiguous()",
        "x.diagonal(0, {a}, {b})",
        "x[None, ..., 0]",
    ],
    *["x.contiguous(memory_format=torch.channels_last)", "x.permute(0, 2, 3, 1)", "x.permute(0, 3, 1, 2)", "x.float()"],
    # Writes.
    *["x.mul_(0.5)", "x.add_(y.clone())", "x.relu_()", "x.select({a}, 0).fill_({k})", "x.copy_(y.clone())"],
    *["x.masked_fill_(y > 0.3, -1)", "x.clamp_(-0.5, {k})", "x.index_copy_({a}, torch.tensor([0]), x.sum({a}, True))"],
    # Arithmetic.
    *["x + y", "x * y", "x - y.mean({a}, True)", "torch.maximum(x, y)", "torch.where(x > 0.3, x, y)", "x * x"],
    *["x * w(x.shape[-1])", "x + w(x.shape[1], 1, 1)", "x * w(x.shape[1], 1, 1)", "w(1) - x", "x / {k}", "x + 0"],
    *["x.relu()", "F.relu6(x)", "F.gelu(x)", "F.silu(x)", "x.tanh()", "x.atan()", "F.hardswish(x)", "x.abs()"],
    *["F.leaky_relu(x, -0.2)", "x.double().sin().float()", "(x > 0.3).float() + (y > 0.3).long()", "x * x.shape[{a}]"],
    *["x.sum({a})", "x.mean(({a}, {b}), True)", "x.amax({a}, True)", "x.cumsum({a})", "x.softmax({a})", "x.mean()"],
    *["x.log_softmax({a})", "x.sort({a})[0]", "x.var({a}, correction=0)", "x + torch.arange(x.shape[-1])"],
    # Copies.
    *["torch.cat([x, y], {a})", "torch.cat([x] * ({k} + 4), {a})", "torch.stack([x, y], {a})", "x.roll({k}, {a})"],
    *["F.pad(x, ({k}, 0, 1, 1))", "F.pad(x, (-1, {k}), value=2.0)", "x.flip({a})", "x[:1].expand_as(x).clone()"],
    *["x.index_select({a}, torch.tensor([1, 0, 0]))", "x[:, torch.tensor([-1, 0])]", "x.repeat_interleave(2, {a})"],
    *["x.clone()", "torch.ones_like(x) * y", "x.tril()", "x[..., :1].expand_as(x) + y"],
    # Layers.
    *["F.linear(x, w(5, x.shape[-1]), w(5))", "x @ w(x.shape[-1], 4)", "w(3, x.shape[-2]) @ x", "x @ y.mT"],
    *["F.conv2d(x, w(4, x.shape[1], {k}, 2), w(4), padding=1)", "F.conv1d(x, w(4, x.shape[1], {k}), stride=2)"],
    *[
        "F.conv2d(x, w(x.shape[1], 1, 2 * {k} + 1, 7), padding='same', groups=x.shape[1])",
        "F.conv2d(x, w(6, x.shape[1], 1, 1))",
    ],
    *["F.conv_transpose2d(x, w(x.shape[1], 2, 2, {k}), stride=2)", "F.max_pool2d(x, 2, {k}, ceil_mode=True)"],
    *["F.avg_pool2d(x, 3, {k}, 1)", "F.adaptive_avg_pool2d(x, {k})", "F.interpolate(x, scale_factor=2.0)"],
    *["F.interpolate(x, (5, 4), mode='bilinear')", "F.layer_norm(x, x.shape[-1:], w(x.shape[-1]), w(x.shape[-1]))"],
    *["F.batch_norm(x, w(x.shape[1]), w(x.shape[1]).exp(), w(x.shape[1]))", "F.prelu(x, w(x.shape[1]))"],
    *[
        "F.scaled_dot_product_attention(x, y, y, is_causal=True)",
        "F.scaled_dot_product_attention(x, x, x, x[..., :1].mT > 0.3)",
    ],
]
# No other size is a multiple of it, so a weight that is sized by the dynamic axis can be told.
EXAMPLE_SIZE = 11


class Program:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        torch.manual_seed(seed)
        self.shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.choice([2, 3, 4, 4, 4]))]
        self.dynamic_axis = rng.randrange(len(self.shape)) if rng.random() < 0.4 else None
        self.channels_last = len(self.shape) == 4 and rng.random() < 0.3
        self.decompose = rng.random() < 0.15
        self.steps, self.weights = [], []
        self.state = torch.randn([1 if axis == self.dynamic_axis else n for axis, n in enumerate(self.shape)])
        self.calls = [self.inputs(size) for size in (EXAMPLE_SIZE, 13, 8)]
        length = rng.randint(3, 12)
        for _ in range(20 * length):
            if len(self.steps) < length:
                self.try_a_step()
        self.outputs = sorted({len(self.steps) + 2, *rng.choices(range(len(self.steps) + 3), k=2)})

    def inputs(self, size):
        shape = [size if axis == self.dynamic_axis else n for axis, n in enumerate(self.shape)]
        first = torch.randn(shape)
        return first.to(memory_format=torch.channels_last) if self.channels_last else first, torch.randn(shape)

    def values(self, x, y, state, weights, new_weight=None):
        values, stored = [state, y, x], iter(weights)

        def weight(*shape):
            found = next(stored, None)
            return new_weight(shape) if found is None else found

        for code, i, j in self.steps:
            values.append(eval(code, {"torch": torch, "F": F, "x": values[i], "y": values[j], "w": weight}))
        return values

    def try_a_step(self):
        """Keeps a random step if it works on every call, and f32 is accurate enough to judge it by."""
        rng, count, weights = self.random, len(self.steps) + 3, list(self.weights)
        code = rng.choice(STEPS).format(a=rng.randrange(4), b=rng.randrange(4), k=rng.randint(1, 3))
        self.steps.append((code, count - 1 if rng.random() < 0.6 else rng.randrange(count), rng.randrange(count)))

        def new_weight(shape):
            assert all(size % EXAMPLE_SIZE for size in shape)
            weights.append(torch.randn(shape) / 2)
            return weights[-1]

        try:
            state, other_state = self.state.clone(), self.state * (1 + 2e-7 * torch.randn_like(self.state))
            for call in self.calls:
                exact = self.values(*copy.deepcopy(call), state, weights, new_weight)
                nudged = self.values(*(x * (1 + 2e-7 * torch.randn_like(x)) for x in call), other_state, weights)
                assert 0 < exact[-1].numel() < 20000
                assert all(x.isfinite().all() and not mismatch(x, y, 105) for x, y in zip(exact, nudged, strict=True))
            self.weights = weights
        except (AssertionError, IndexError, RuntimeError, ValueError):
            self.steps.pop()

    def module(self):
        def body(x, y, state, **weights):
            values = self.values(x, y, state, weights.values())
            return [values[k] for k in self.outputs]

        return Fn(body, state=self.state.clone(), **{f"w{k}": w for k, w in enumerate(self.weights)})

    def check(self):
        """Whether PyTorch could export it. Raises an AssertionError if a route then fails."""
        shapes = None if self.dynamic_axis is None else ({self.dynamic_axis: Dim.DYNAMIC},) * 2
        try:
            exported = torch.export.export(
                self.module(), copy.deepcopy(self.calls[0]), dynamic_shapes=shapes and (shapes,)
            )
            exported, eager = (exported.run_decompositions() if self.decompose else exported).module(), self.module()
            for call in self.calls:
                pairs = zip(*(tree_leaves(net(*copy.deepcopy(call))) for net in (exported, eager)), strict=True)
                assert not any(mismatch(*pair) for pair in pairs)
        except Exception:
            return False
        flags = ["--verify-passes", "--bound", "13"]
        check(
            self.module(),
            *self.calls[0],
            more=self.calls[1:],
            dynamic_shapes=shapes,
            flags=flags,
            decompose=self.decompose,
        )
        return True

    def __str__(self):
        lines = [f"v{k + 3} = {code}  # x = v{i}, y = v{j}" for k, (code, i, j) in enumerate(self.steps)]
        about = f"v0 is state; {self.shape}, dynamic axis {self.dynamic_axis}, channels-last {self.channels_last}"
        return "\n".join([f"{about}, decomposed {self.decompose}", *lines, f"return {self.outputs}"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=1)
    parser.add_argument("--first", type=int, default=1000, help="the first seed")
    args = parser.parse_args()
    torch.set_num_threads(1)
    logging.disable(logging.CRITICAL)
    deadline, passed, failed = time.monotonic() + 60 * args.minutes, 0, 0
    for seed in itertools.count(args.first):
        program = Program(seed)
        try:
            passed += program.check()
        except Exception as failure:
            failed += 1
            print(f"=== seed {seed}\n{program}\n{failure}", flush=True)
        if time.monotonic() > deadline:
            break
    print(f"seeds {args.first} to {seed}: {passed} passed, {failed} failed")
    return failed > 0


if __name__ == "__main__":
    sys.exit(main())
