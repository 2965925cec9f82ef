"""Programs from ExecuTorch's own lowering, and the runtime that has its llama:: kernels."""

import torch
from executorch.runtime import Runtime

from stock import NEWEST, Stock


class InProcess(Stock):
    """The installed wheel's Python runtime. The llama:: kernels need PyTorch, so the C++ runner cannot have them."""

    def run(self, pte, calls, method="forward"):
        program = Runtime.get().load_program(pte)
        loaded = program.load_method(method)
        return [loaded.execute(call) for call in calls]


WITH_LLAMA_KERNELS = InProcess(NEWEST)


def lower_with_executorch(pt2, exported=None):
    """Writes the default XNNPACK program beside the export, and returns its path.

    A dynamic model must be passed as `exported` too, as ExecuTorch takes a loaded one at its example's sizes.
    """
    # Slow to import, and seldom needed.
    from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
    from executorch.exir import to_edge_transform_and_lower

    program = to_edge_transform_and_lower(
        exported or torch.export.load(pt2), partitioner=[XnnpackPartitioner()]
    ).to_executorch()
    pte = pt2.with_name("executorch.pte")
    pte.write_bytes(program.buffer)
    return pte
