"""Programs from ExecuTorch's own lowering."""

import torch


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
