"""Cases share a model, as exporting and starting Qualcomm's compiler take far longer than one case does."""

import json
import math
import re
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn

from harness import export_to, ptec, run_on_stock_runtime
from npu_sweep.case import Case
from stock import QNN_LIBS

FLOOR_DB = {"fp16": 30, "16a8w": 18, "8a8w": 18}
# The printed figure may be this far above the emulator's, or anything if both are over the second.
MOST_FLATTERY_DB, HIGH_DB = 6, 50


class Side(nn.Module):
    def __init__(self, cases):
        super().__init__()
        self.cases = nn.ModuleList(cases)

    def forward(self, *inputs):
        return tuple(case(x) for case, x in zip(self.cases, inputs, strict=True))


@dataclass
class Findings:
    faults: list[str] = field(default_factory=list)
    caught: list[str] = field(default_factory=list)  # What the compile's own check moved, and so needs a rewrite.
    partly_on_cpu: int = 0


def snr_db(actual, expected):
    noise = (actual.double() - expected.double()).norm().nan_to_num(math.inf)
    return float(20 * torch.log10(expected.double().norm() / noise))


def case_index(layer):
    found = re.match(r"cases\.(\d+)", layer["module"])
    return int(found[1]) if found else None


def judge(seeds, schemes=tuple(FLOOR_DB), flags=()):
    cases, findings = [Case(seed) for seed in seeds], Findings()
    model, inputs = Side(cases).eval(), [case.example for case in cases]
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        pt2, expected = export_to(Path(scratch, "model.pt2"), model, *inputs), model(*inputs)
        pte, written = pt2.with_suffix(".pte"), pt2.with_suffix(".json")
        for scheme in schemes:
            options = ["--backend", "qnn", "--qnn-libs", QNN_LIBS, "--quantize", scheme, "--report", written]
            try:
                done = ptec("compile", pt2, *options, *flags)
                assert done.returncode == 0, done.stderr
                (results,) = run_on_stock_runtime(pte, [inputs])
            except AssertionError as failure:
                findings.faults.append(f"{scheme}, seeds {list(seeds)}: {failure}")
                continue
            report = json.loads(written.read_text())
            (method,) = report["methods"]
            for layer in report["npu"]["faults"]:
                case = seeds if case_index(layer) is None else cases[case_index(layer)]
                findings.caught.append(f"{scheme}, {layer['op']}: {layer['reason']} | {case}")
            findings.partly_on_cpu += len(set(map(case_index, method["fallbacks"])))
            for case, actual, wanted, figure in zip(
                cases, results, expected, method["quantization"]["outputs"], strict=True
            ):
                db, printed = snr_db(actual, wanted), math.inf if figure["snr_db"] is None else figure["snr_db"]
                if db < FLOOR_DB[scheme] or (printed > db + MOST_FLATTERY_DB and db <= HIGH_DB):
                    findings.faults.append(f"{scheme} gives {db:.1f} dB, and prints {printed:.1f}; {case}")
    return findings
