"""Graphs of any size, written straight to .pt2 files: torch.export would take hours over the largest."""

import json
import math
import zipfile
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Shape = tuple[int, ...]
F32, I64 = 7, 5
WIDTH = 32
ROW = (1, WIDTH)


class Tensor(NamedTuple):
    name: str
    shape: Shape


@cache
def meta(shape: Shape, dtype: int = F32, offset: int = 0) -> str:
    sizes = [{"as_int": size} for size in shape]
    strides = [{"as_int": math.prod(shape[axis + 1 :])} for axis in range(len(shape))]
    fields = {"dtype": dtype, "sizes": sizes, "strides": strides, "storage_offset": {"as_int": offset}, "layout": 7}
    return json.dumps(fields, separators=(",", ":"))


def argument(value: Any) -> str:
    if isinstance(value, Tensor):
        return f'{{"as_tensor":{{"name":"{value.name}"}}}}'
    if isinstance(value, list):
        return '{"as_tensors":[' + ",".join(f'{{"name":"{x.name}"}}' for x in value) + "]}"
    kind = "ints" if isinstance(value, tuple) else type(value).__name__
    return f'{{"as_{kind}":{json.dumps(value)}}}'


class Export:
    """An archive that is being written. It holds JSON as text, which takes far less time and memory than dicts."""

    def __init__(self, path: Path) -> None:
        self.archive = zipfile.ZipFile(path, "w")
        self.archive.writestr("model/archive_format", "pt2")
        self.random = np.random.default_rng(0)
        self.samples: list[NDArray[Any]] = []
        self.nodes: list[str] = []
        self.metas: list[str] = []
        self.inputs: list[tuple[Tensor, str]] = []
        self.weights: list[str] = []
        self.checksums = True

    def tensor(self, shape: Shape, dtype: int = F32) -> Tensor:
        name = f"t{len(self.metas)}"
        self.metas.append(f'"{name}":{meta(shape, dtype)}')
        return Tensor(name, shape)

    def noise(self, *shape: int) -> NDArray[np.float32]:
        return self.random.standard_normal(shape, np.float32) / np.float32(math.sqrt(shape[-1]))

    def input(self, sample: NDArray[Any]) -> Tensor:
        x = self.tensor(sample.shape, I64 if sample.dtype == np.int64 else F32)
        self.inputs.append((x, f'{{"user_input":{{"arg":{argument(x)}}}}}'))
        self.samples.append(sample)
        return x

    def storage(self, pieces: Iterable[NDArray[np.float32]]) -> str:
        name = f"weight_{len(self.archive.filelist)}"
        info = zipfile.ZipInfo(f"model/data/weights/{name}")
        # PyTorch pads the header, so that the data is aligned.
        padding = -(self.archive.start_dir + 34 + len(info.filename)) % 64
        info.extra = b"FB" + padding.to_bytes(2, "little") + bytes(padding)
        with self.archive.open(info, "w") as entry:
            for piece in pieces:
                entry.write(piece.data.cast("B"))
        return name

    def weight_in(self, storage: str, shape: Shape, offset: int = 0) -> Tensor:
        x = self.tensor(shape)
        self.inputs.append((x, f'{{"parameter":{{"arg":{{"name":"{x.name}"}},"parameter_name":"{x.name}"}}}}'))
        place = f'"path_name":"{storage}","use_pickle":false,"tensor_meta":{meta(shape, F32, offset)}'
        self.weights.append(f'"{x.name}":{{{place}}}')
        return x

    def weight(self, data: NDArray[np.float32]) -> Tensor:
        return self.weight_in(self.storage([data]), data.shape)

    def node(self, target: str, result: Tensor | list[Tensor], /, **arguments: Any) -> None:
        inputs = ",".join(f'{{"name":"{name}","arg":{argument(value)}}}' for name, value in arguments.items())
        self.nodes.append(
            f'{{"target":"torch.ops.aten.{target}","inputs":[{inputs}],"outputs":[{argument(result)}],'
            f'"metadata":{{"nn_module_stack":"key,layers.{len(self.nodes)},Layer"}}}}'
        )

    def op(self, target: str, x: Tensor, shape: Shape | None = None, /, **arguments: Any) -> Tensor:
        """The result has the shape of `x`, unless another is given."""
        self.node(target, y := self.tensor(shape or x.shape), self=x, **arguments)
        return y

    def linear(self, x: Tensor, weight: Tensor) -> Tensor:
        self.node("linear.default", y := self.tensor((1, weight.shape[0])), input=x, weight=weight)
        return y

    def lookup(self, table: Tensor, index: Tensor) -> Tensor:
        self.node("embedding.default", y := self.tensor((1, table.shape[1])), weight=table, indices=index)
        return y

    def join(self, parts: list[Tensor]) -> Tensor:
        self.node("cat.default", y := self.tensor((len(parts), WIDTH)), tensors=parts)
        return y

    def finish(self, outputs: Sequence[Tensor]) -> None:
        results = [argument(y) for y in outputs]
        specs = ",".join(f'{{"user_output":{{"arg":{y}}}}}' for y in results)
        self.archive.writestr(
            "model/models/model.json",
            f'{{"schema_version":{{"major":8}},"range_constraints":{{}},"graph_module":{{"module_call_graph":[],'
            f'"graph":{{"inputs":[{",".join(argument(x) for x, _ in self.inputs)}],"outputs":[{",".join(results)}],'
            f'"nodes":[{",".join(self.nodes)}],"tensor_values":{{{",".join(self.metas)}}}}},'
            f'"signature":{{"input_specs":[{",".join(spec for _, spec in self.inputs)}],"output_specs":[{specs}]}}}}}}',
        )
        config = f'{{"config":{{{",".join(self.weights)}}}}}'
        self.archive.writestr("model/data/weights/model_weights_config.json", config)
        for entry in self.archive.filelist:
            entry.CRC *= self.checksums
        self.archive.close()


def deep(e: Export, nodes: int) -> list[Tensor]:
    """A chain of residual blocks, each with a weight of its own. XNNPACK takes all of it."""
    x = e.input(e.noise(*ROW))
    while len(e.nodes) < nodes:
        y = e.op("relu.default", e.linear(x, e.weight(e.noise(WIDTH, WIDTH))))
        x = e.op("tanh.default", e.op("add.Tensor", x, other=y))
    return [x]


def wide(e: Export, nodes: int) -> list[Tensor]:
    """Short branches from one input, in each of which XNNPACK takes every other op."""
    x, ends = e.input(e.noise(*ROW)), list[Tensor]()
    while len(e.nodes) < nodes:
        y = e.op("atan.default", e.op("mul.Tensor", x, other=2 + len(ends) / 1024))
        ends.append(e.op("atan.default", e.op("add.Tensor", y, other=x)))
    return [e.join(ends)]


def alternating(e: Export, nodes: int) -> list[Tensor]:
    """A chain with a delegate call for every other op."""
    x = e.input(e.noise(*ROW))
    while len(e.nodes) < nodes:
        x = e.op("add.Tensor", e.op("atan.default", x), other=x)
    return [x]


def unchecked(e: Export, nodes: int) -> list[Tensor]:
    """The deep chain, saved without the checksums that tell weights apart."""
    e.checksums = False
    return deep(e, nodes)


def ports(e: Export, nodes: int) -> list[Tensor]:
    """An input and an output for each op."""
    return [e.op("tanh.default", e.input(e.noise(*ROW))) for _ in range(nodes)]


def flat(e: Export, nodes: int) -> list[Tensor]:
    """Weights that are views of one storage, as a flattened parameter leaves them."""
    x, storage = e.input(e.noise(*ROW)), e.storage([e.noise(nodes, WIDTH)])
    for k in range(nodes):
        x = e.op("add.Tensor", x, other=e.weight_in(storage, ROW, k * WIDTH))
    return [x]


def views(e: Export, nodes: int) -> list[Tensor]:
    """Each op writes in place, through one more view than the last."""
    root = x = e.input(e.noise(WIDTH, WIDTH))
    while len(e.nodes) < nodes:
        x = e.op("tanh_.default", e.op("t.default", x))
    return [e.op("neg.default", root)]


def pieces(e: Export, nodes: int) -> list[Tensor]:
    """A write in place to each piece of one split."""
    whole = e.op("neg.default", e.input(e.noise(nodes, 1)))
    e.node("split.Tensor", parts := [e.tensor((1, 1)) for _ in range(nodes)], self=whole, split_size=1)
    for part in parts:
        e.op("tanh_.default", part)
    return [whole]


def moves(e: Export, nodes: int) -> list[Tensor]:
    """A chain of reshapes and permutes of which no two merge, between a table and a factor."""
    x = e.lookup(e.weight(e.noise(1024, 6)), e.input(np.array([5])))
    while len(e.nodes) < nodes:
        x = e.op("t.default", e.op("view_copy.default", x, (2, 3), size=(2, 3)), (3, 2))
    return [e.op("mul.Tensor", x, other=3.0)]


def lookups(e: Export, nodes: int) -> list[Tensor]:
    """One table with many readers."""
    table, index = e.weight(e.noise(256, WIDTH)), e.input(np.array([5]))
    x = e.lookup(table, index)
    while len(e.nodes) < nodes:
        e.node("remainder.Scalar", row := e.tensor((1,), I64), self=index, other=2 + len(e.nodes))
        x = e.op("add.Tensor", x, other=e.lookup(table, row))
    return [x]


def heads(e: Export, nodes: int) -> list[Tensor]:
    """Linear layers that all read one input, and are joined."""
    x = e.input(e.noise(*ROW))
    return [e.join([e.linear(x, e.weight(e.noise(WIDTH, WIDTH))) for _ in range(nodes)])]


GRAPHS: dict[str, Callable[[Export, int], list[Tensor]]] = {
    graph.__name__: graph
    for graph in (deep, wide, alternating, unchecked, ports, flat, views, pieces, moves, lookups, heads)
}


def write(graph: str, nodes: int, path: Path) -> list[NDArray[Any]]:
    """Returns a sample of each input."""
    export = Export(path)
    export.finish(GRAPHS[graph](export, nodes))
    return export.samples
