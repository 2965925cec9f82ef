"""peer.py MODEL.pt2 OUT.pte: lowers a model to XNNPACK with ExecuTorch itself, and prints the cost as JSON.

The time leaves out Python's imports, which take longer than many a lowering.
"""

import json
import resource
import sys
import time
import warnings
from typing import Any

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower


def lower(program: Any) -> Any:
    edge = to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()])
    # Constant folding is optional in ExecuTorch, and makes its programs faster.
    return edge.to_executorch(ExecutorchBackendConfig(do_quant_fusion_and_const_prop=True))


def main(model: str, out: str) -> None:
    warnings.simplefilter("ignore")
    lower(torch.export.export(torch.nn.Linear(2, 2), (torch.ones(1, 2),)))  # Triggers the lazy imports.
    start = time.process_time()
    with torch.no_grad():
        program = lower(torch.export.load(model))
    with open(out, "wb") as file:
        program.write_to_file(file)
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(json.dumps({"compile_s": time.process_time() - start, "compile_bytes": peak_bytes}))


if __name__ == "__main__":
    main(*sys.argv[1:])
