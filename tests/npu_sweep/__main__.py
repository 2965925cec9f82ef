"""Judges cases in each precision on the emulator: python -m npu_sweep --count 5000 [--first SEED] [--no-check]"""

import argparse
import logging
import sys

import torch

from npu_sweep.judge import FLOOR_DB, judge

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--count", type=int, default=500)
parser.add_argument("--first", type=int, default=1000, help="the first seed")
parser.add_argument("--together", type=int, default=10, help="how many cases share a model")
parser.add_argument("--schemes", nargs="+", default=list(FLOOR_DB), choices=list(FLOOR_DB))
args, flags = parser.parse_known_args()
torch.set_num_threads(1)
logging.disable(logging.CRITICAL)
end, faults, caught, partly_on_cpu = args.first + args.count, 0, 0, 0
for first in range(args.first, end, args.together):
    findings = judge(range(first, min(first + args.together, end)), args.schemes, flags)
    for kind, lines in [("FAULT", findings.faults), ("caught", findings.caught)]:
        for line in lines:
            print(kind, line, flush=True)
    faults += len(findings.faults)
    caught += len(findings.caught)
    partly_on_cpu += findings.partly_on_cpu
print(f"{args.count * len(args.schemes)} runs: {faults} faults, {caught} caught, {partly_on_cpu} partly on the CPU")
sys.exit(faults > 0)
