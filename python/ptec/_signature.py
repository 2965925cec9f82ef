"""How a model's inputs and outputs nest. An export records it in PyTorch's pytree form, which is JSON."""

import json
from collections import OrderedDict, deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np

from . import _arrays, _native

OMITTED = object()
SEQUENCES = {"builtins.tuple": tuple, "builtins.list": list, "collections.deque": deque}
MAPPINGS = {"builtins.dict": dict, "collections.OrderedDict": OrderedDict, "collections.defaultdict": dict}


class Port(NamedTuple):
    name: str
    is_array: bool
    literal: Any  # What the export fixed it to, if it is no array.
    scalar: bool  # A Python number that varies.
    updates: int | None  # An output that is the new value of this one of the input arrays.


class Fields(dict[str, Any]):
    """Stands for a result of a class that is not at hand, such as a dataclass. Its items are attributes too."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


@dataclass(frozen=True)
class Tree:
    kind: str | None = None  # A leaf has none.
    keys: Sequence[Any] | None = None  # A sequence has none.
    children: Sequence["Tree"] = ()

    @staticmethod
    def parse(node: Mapping[str, Any]) -> "Tree":
        children = [Tree.parse(child) for child in node["children_spec"]]
        keys = node["context"]
        with suppress(TypeError, ValueError):
            keys = json.loads(keys)
        if isinstance(keys, dict):
            keys = keys.get("dict_context")
        # A dataclass lists the fields that it holds, and then those that were None.
        if isinstance(keys, list) and keys and isinstance(keys[0], list):
            keys = keys[0]
        return Tree(node["type"], keys if isinstance(keys, list) and len(keys) == len(children) else None, children)

    def size(self) -> int:
        return 1 if self.kind is None else sum(child.size() for child in self.children)

    def flatten(self, value: Any, where: str) -> list[Any]:
        if self.kind is None or value is OMITTED:
            return [value] * self.size()
        if self.keys is None:
            if not isinstance(value, tuple | list | deque) or len(value) != len(self.children):
                raise TypeError(f"{where} must be a sequence of {len(self.children)}")
            parts = dict(enumerate(value))
        elif isinstance(value, Mapping) and set(value) == set(self.keys):
            parts = {key: value[key] for key in self.keys}
        elif self.kind not in MAPPINGS and all(hasattr(value, str(key)) for key in self.keys):
            parts = {key: getattr(value, key) for key in self.keys}
        else:
            raise TypeError(f"{where} must have the keys {self.keys}")
        pairs = zip(self.children, parts.items(), strict=True)
        return [leaf for child, (key, part) in pairs for leaf in child.flatten(part, f"{where}[{key!r}]")]

    def build(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        parts = [child.build(leaves) for child in self.children]
        if self.keys is None:
            return SEQUENCES.get(self.kind, tuple)(parts)
        return MAPPINGS.get(self.kind, Fields)(zip(self.keys, parts, strict=True))

    def is_plain(self) -> bool:
        return self.kind in (None, *SEQUENCES, *MAPPINGS) and all(child.is_plain() for child in self.children)


def flat(count: int) -> Tree:
    return Tree("builtins.tuple", None, [Tree()] * count)


def parse_spec(text: str) -> Tree | None:
    """Nothing for a program that has none, or one in a form of its own."""
    try:
        return Tree.parse(json.loads(text)[1])
    except (ValueError, LookupError, TypeError):
        return None


class Signature:
    def __init__(self, model: _native.Model) -> None:
        inputs, outputs, in_spec, self.out_spec = model.signature()
        self.inputs, self.outputs = [Port(*port) for port in inputs], [Port(*port) for port in outputs]

        call = parse_spec(in_spec)
        if not (call and call.size() == len(inputs) and len(call.children) == 2):
            call = Tree("builtins.tuple", None, [flat(len(inputs)), Tree("builtins.dict", [])])
        args, kwargs = call.children
        # The export keeps no name for a positional argument, but one that is a leaf gives its name to its port.
        self.parameters: dict[str, Tree] = {}
        first = 0
        for k, tree in enumerate(args.children):
            name = self.inputs[first].name if tree.kind is None else ""
            self.parameters[name if name and name not in (*self.parameters, *(kwargs.keys or ())) else f"#{k}"] = tree
            first += tree.size()
        self.positional = list(self.parameters)
        self.parameters.update(zip(kwargs.keys or (), kwargs.children, strict=True))

        count = sum(port.updates is None for port in self.outputs)
        result = parse_spec(self.out_spec)
        self.result = result if result and result.size() == count else Tree() if count == 1 else flat(count)

    def __str__(self) -> str:
        keywords = [f"{name}=" for name in self.parameters if name not in self.positional]
        return f"({', '.join([*self.positional, *keywords])})"

    def arrays(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        """A call's arrays, in the model's order. What the export fixed may be left out."""
        given = dict(zip(self.positional, args, strict=False))
        if len(args) > len(given):
            raise TypeError(f"the model takes {self}, but was given {len(args)} positional arguments")
        for name in kwargs:
            if name in given or name not in self.parameters:
                raise TypeError(f"the model takes {self}, but was given {name}" + " twice" * (name in given))
        given.update(kwargs)
        leaves = [
            leaf
            for name, tree in self.parameters.items()
            for leaf in tree.flatten(given.get(name, OMITTED), f"argument {name}")
        ]
        leaves = [
            np.array(leaf, np.int64) if port.scalar and isinstance(leaf, int) else leaf
            for port, leaf in zip(self.inputs, leaves, strict=True)
        ]
        for port, leaf in zip(self.inputs, leaves, strict=True):
            if port.is_array and not _arrays.is_array(leaf):
                fault = "is missing" if leaf is OMITTED else f"must be an array, not {type(leaf).__name__}"
                raise TypeError(f"the model takes {self}, and input {port.name} {fault}")
            if not port.is_array and leaf is not OMITTED and (any(getattr(leaf, "shape", ())) or leaf != port.literal):
                raise TypeError(f"the export fixed input {port.name} to {port.literal!r}")
        return [leaf for port, leaf in zip(self.inputs, leaves, strict=True) if port.is_array]

    def arrays_in(self, batch: Any) -> list[Any]:
        """The same for a batch of a data set, which may hold labels besides."""
        failures = []
        for args, kwargs in self._readings(batch):
            try:
                return self.arrays(args, kwargs)
            except TypeError as failure:
                failures.append(failure)
        raise failures[0]

    def _readings(self, batch: Any) -> Iterator[tuple[Sequence[Any], Mapping[str, Any]]]:
        if isinstance(batch, Mapping):
            yield (), {name: value for name, value in batch.items() if name in self.parameters}
        if isinstance(batch, tuple | list):
            for count in range(min(len(batch), len(self.positional)), 0, -1):
                yield batch[:count], {}
        if len(self.parameters) == 1:
            yield (), dict.fromkeys(self.parameters, batch)
        yield (batch,), {}
        if isinstance(batch, tuple | list) and batch:
            yield from self._readings(batch[0])

    def results(self, outputs: Sequence[_arrays.Raw], inputs: Sequence[Any]) -> Any:
        """What the module would return. Inputs that it changes in place are changed."""
        as_tensors = any(map(_arrays.is_tensor, inputs))
        raws, leaves = iter(outputs), []
        for port in self.outputs:
            if port.updates is not None:
                _arrays.update(inputs[port.updates], next(raws))
            elif port.is_array:
                array = _arrays.received(next(raws), as_tensors)
                leaves.append(array.item() if port.scalar else array)
            else:
                leaves.append(port.literal)
                if isinstance(port.literal, int | float):
                    next(raws)
        if as_tensors and not self.result.is_plain():
            pytree = import_module("torch.utils._pytree")
            # PyTorch can make the real classes, if the program has registered them.
            with suppress(NotImplementedError, KeyError):
                return pytree.tree_unflatten(leaves, pytree.treespec_loads(self.out_spec))
        return self.result.build(iter(leaves))
