"""One seed's graph, and its inputs."""

import copy
import math
import random
from dataclasses import dataclass, field

import torch

from harness import Fn, mismatch
from random_graphs.steps import CONTROL_FLOW, LAYERS, STEPS, evaluate

SCHEMES = ["int8", "int8-static", "int8-dynamic", "8da4w", "int8-weights", "int4-weights"]
# No other size is a multiple of it, so a weight that is sized by the dynamic axis can be told.
EXAMPLE_SIZE = 11
LARGEST_SIZE = 13


@dataclass
class Step:
    code: str
    x: int  # Places among the values.
    y: int
    weights: list = field(default_factory=list)  # Likewise among the weights.


class Program:
    def __init__(self, seed):
        self.random = rng = random.Random(seed)
        torch.manual_seed(seed)
        self.scheme = rng.choices([None, "f16", *SCHEMES], weights=[4, 2, 5, 5, 3, 3, 1, 1])[0]
        self.shape = [rng.choice([1, 2, 3, 4, 6]) for _ in range(rng.choice([2, 3, 4, 4, 4]))]
        if self.scheme:
            # Wide enough for groups of 4-bit weights, and for whole tiles.
            self.shape[rng.choice([1, -1])] = rng.choice([8, 32, 64])
        self.dynamic_axis = rng.randrange(len(self.shape)) if rng.random() < 0.35 else None
        self.channels_last = len(self.shape) == 4 and rng.random() < 0.3
        self.decompose = rng.random() < 0.1
        self.source = rng.choice(["file", "buffer"])
        self.steps, self.weights = [], []
        self.state = torch.randn([1 if axis == self.dynamic_axis else n for axis, n in enumerate(self.shape)])
        self.calls = [self.inputs(size, sign) for size, sign in ((EXAMPLE_SIZE, 1), (LARGEST_SIZE, -1), (8, 1))]
        length = rng.randint(3, 12)
        for _ in range(20 * length):
            if len(self.steps) < length:
                self.try_a_step()
        # What no output needs would never be compiled.
        read = {step.x for step in self.steps}
        unread = [place for place in range(3, len(self.steps) + 3) if place not in read]
        self.outputs = sorted({*unread, *rng.choices(range(len(self.steps) + 3), k=2)})

    def inputs(self, size, sign):
        shape = [size if axis == self.dynamic_axis else n for axis, n in enumerate(self.shape)]
        first, second = torch.randn(shape), torch.randn(shape)
        second.view(-1)[0] = sign  # The flag, which no rounding may flip.
        return first.to(memory_format=torch.channels_last) if self.channels_last else first, second

    def values(self, x, y, state, weights, after_step=lambda value: None):
        values, flag = [state, y, x], y[(0,) * y.dim()] > 0
        for step in self.steps:
            places = iter(step.weights)

            def weight(*shape, step=step, places=places):
                if (place := next(places, None)) is None:
                    step.weights.append(place := self.choose_weight(shape))
                    return self.weights[place]
                return weights[place]

            values.append(evaluate(step.code, x=values[step.x], y=values[step.y], w=weight, flag=flag))
            after_step(values[-1])
        return values

    def choose_weight(self, shape):
        assert all(size % EXAMPLE_SIZE for size in shape)
        alike = [place for place, weight in enumerate(self.weights) if weight.shape == shape]
        if alike and self.random.random() < 0.6:
            return self.random.choice(alike)
        self.weights.append(torch.randn(shape) / math.sqrt(max(math.prod(shape[1:]), 4)))
        return len(self.weights) - 1

    def choose_code(self):
        rng = self.random
        family = rng.choices([STEPS, LAYERS, CONTROL_FLOW], weights=[50, 70 if self.scheme else 8, 0.8])[0]
        # Rounding may flip a comparison, which then says nothing about ptec.
        code = rng.choice([code for code in family if not (self.scheme and ">" in code)])
        return code.format(a=rng.randrange(4), b=rng.randrange(4), k=rng.randint(1, 3), n=rng.choice([6, 32, 32, 64]))

    def try_a_step(self):
        """Keeps a random step if it works on every call, and f32 is accurate enough to judge it by."""
        rng, count, earlier_weights = self.random, len(self.steps) + 3, len(self.weights)
        # The second choice makes two steps read one value.
        choices = [count - 1, self.steps[-1].x if self.steps else 2, rng.randrange(count)]
        self.steps.append(Step(self.choose_code(), rng.choices(choices, weights=[3, 1, 1])[0], rng.randrange(count)))
        try:
            state, other_state = self.state.clone(), nudged(self.state)
            for call in self.calls:
                exact = self.values(*copy.deepcopy(call), state, self.weights)[-1]
                assert 0 < exact.numel() < 20000
                assert exact.isfinite().all() and (self.scheme != "f16" or exact.abs().max() < 100)
                other = self.values(*map(nudged, call), other_state, self.weights)[-1]
                assert not mismatch(exact, other, 105)
        except (AssertionError, IndexError, RuntimeError, ValueError):
            self.steps.pop()
            del self.weights[earlier_weights:]

    def module(self, **options):
        def body(x, y, state, **weights):
            values = self.values(x, y, state, list(weights.values()), **options)
            return [values[k] for k in self.outputs]

        return Fn(body, state=self.state.clone(), **{f"w{k}": w for k, w in enumerate(self.weights)})

    def __str__(self):
        about = f"v0 is state; {self.shape}, dynamic axis {self.dynamic_axis}, channels-last {self.channels_last}"
        lines = [f"v{k + 3} = {s.code}  # x = v{s.x}, y = v{s.y}, w = {s.weights}" for k, s in enumerate(self.steps)]
        how = f"decomposed {self.decompose}, {self.scheme or 'float'}, from a {self.source}"
        return "\n".join([f"{about}, {how}", *lines, f"return {self.outputs}"])


def nudged(x):
    return x * (1 + 2e-7 * torch.randn_like(x))
