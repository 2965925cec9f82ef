"""A model with samples, to be quantized by the command and judged by the stock runtime."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from harness import export_to, ptec, run_on_stock_runtime


@dataclass
class Subject:
    net: nn.Module
    samples: list
    folder: Path

    def save(self, **options):
        self.model = export_to(self.folder / "m.pt2", self.net, self.samples[0], **options)
        (self.folder / "samples").mkdir()
        for k, x in enumerate(self.samples):
            np.savez(self.folder / f"samples/{k}.npz", x.numpy())
        return self

    def compile(self, *flags):
        return ptec("compile", self.model, "--report", self.folder / "report.json", "--quantize", *flags)

    def calibrate(self, *flags):
        """The summary of a compile on the samples."""
        done = self.compile(*flags, "--calibrate", self.folder / "samples")
        assert done.returncode == 0, done.stderr
        assert "stored as floats" not in done.stderr
        self.report = json.loads((self.folder / "report.json").read_text())["methods"][0]["quantization"]
        self.size = (self.folder / "m.pte").stat().st_size
        return done.stdout

    def outputs_on(self, inputs):
        return run_on_stock_runtime(self.folder / "m.pte", [[x] for x in inputs])

    def snr_on(self, inputs):
        actual = torch.cat([outputs[0].flatten() for outputs in self.outputs_on(inputs)])
        expected = torch.cat([self.net(x).detach().flatten() for x in inputs])
        return 20 * torch.log10(expected.norm() / (actual - expected).norm()).item()

    def quantize(self, *flags):
        """The stock runtime's SNR on the samples, which ptec must have foretold when given them to evaluate on."""
        self.calibrate(*flags, "--evaluate", self.folder / "samples")
        snr = self.snr_on(self.samples)
        assert snr == pytest.approx(self.report["outputs"][0]["snr_db"], abs=2)
        return snr

    def precisions(self):
        return {layer["module"]: layer["precision"] for layer in self.report["layers"]}
