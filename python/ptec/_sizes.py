"""The sizes at which a checkpoint is exported: its own, as far as the user's shapes and bounds leave them."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ._errors import Error


@dataclass
class Axis:
    usual: int  # The example's size, and the only one on the NPU.
    most: int = 0  # The default bound. Without one it is fixed.
    least: int = 1
    limit: int = sys.maxsize  # Past this the model does not work.


@dataclass
class Sizes:
    """The options of the same names. `shapes` has a set for each method."""

    shapes: list[dict[str, list[int]]]
    bounds: dict[str, int]
    all_fixed: bool
    context: int
    chunk: int
    all_logits: bool
    among_several: bool = (
        False  # The options are then for other models too. The compiler refuses those that none takes.
    )

    def for_inputs(self, inputs: Sequence[str]) -> "Sizes":
        """Without the shapes and bounds of other models' inputs."""
        if not self.among_several:
            return self
        names = {"", *inputs}
        shapes = [{name: shape for name, shape in each.items() if name in names} for each in self.shapes]
        bounds = {key: bound for key, bound in self.bounds.items() if key.partition(":")[0] in names}
        return replace(self, shapes=shapes, bounds=bounds)

    def ranges(self, inputs: Sequence[str], axes: Sequence[Axis]) -> list[range]:
        """The sizes that each axis is to take. All the inputs have these same axes."""
        shapes = [(name, shape) for each in self.shapes for name, shape in each.items()]
        for name in [*(name for name, _ in shapes), *(key.partition(":")[0] for key in self.bounds)]:
            if name and name not in inputs:
                raise Error(f"the model has no input called {name}", remedy=f"its inputs are {', '.join(inputs)}")
        if any(len(shape) != len(axes) for _, shape in shapes):
            usual = ",".join(str(axis.usual) for axis in axes)
            raise Error(f"{inputs[0]} has {len(axes)} axes", remedy=f"give a size for each, as in --shape {usual}")
        found = []
        for k, axis in enumerate(axes):
            fixed = [shape[k] for _, shape in shapes]
            bounds = [bound for key, bound in self.bounds.items() if key.endswith(f":{k}")]
            bounds = bounds or ([self.bounds[""]] if "" in self.bounds and axis.most else [])
            if wrong := [size for size in fixed + bounds if not axis.least <= size <= axis.limit]:
                allowed = f"at least {axis.least}" if wrong[0] < axis.least else f"at most {axis.limit}"
                raise Error(f"axis {k} of {inputs[0]} cannot be {wrong[0]}", remedy=f"the model takes {allowed}")
            if fixed:
                least, most = min(fixed), max(fixed)
            elif self.all_fixed or not (bounds or axis.most):
                least = most = min(bounds, default=axis.usual)
            else:
                least, most = axis.least, min(bounds, default=axis.most)
            found.append(range(least, most + 1))
        return found
