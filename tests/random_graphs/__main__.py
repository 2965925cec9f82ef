"""Judges random graphs until time or the count runs out: python -m random_graphs --minutes 60 [--first SEED]"""

import argparse
import itertools
import logging
import math
import sys
import time
from collections import Counter

import torch

from random_graphs.judge import judge
from random_graphs.program import Program

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--minutes", type=float, default=1)
parser.add_argument("--count", type=int, default=math.inf, help="the most seeds to try")
parser.add_argument("--first", type=int, default=1000, help="the first seed")
args = parser.parse_args()
torch.set_num_threads(1)
logging.disable(logging.CRITICAL)
deadline, outcomes = time.monotonic() + 60 * args.minutes, Counter()
for seed in itertools.count(args.first):
    program = Program(seed)
    try:
        outcomes[judge(program)] += 1
    except Exception as failure:
        outcomes["failed"] += 1
        print(f"=== seed {seed}\n{program}\n{failure}", flush=True)
    if time.monotonic() > deadline or outcomes.total() >= args.count:
        break
print(f"seeds {args.first} to {seed}:", ", ".join(f"{count} {outcome}" for outcome, count in outcomes.items()))
sys.exit(outcomes["failed"] > 0)
