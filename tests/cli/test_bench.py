import json

import torch
from torch import nn

from harness import export_to, ptec


def test_bench_reports_times_memory_and_a_profile(tmp_path):
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 8), nn.Softmin(-1))
    pt2, trace = export_to(tmp_path / "m.pt2", model, torch.randn(4, 64)), tmp_path / "trace.json"
    result = json.loads(ptec("bench", pt2, "--seconds", 0, "--threads", 1, "--json", "--trace", trace).stdout)
    assert result["least_ms"] <= result["median_ms"] <= result["p99_ms"] and result["calls"] == 3
    assert 4 * 64 * 32 <= result["weight_bytes"] < result["peak_bytes"]
    first = result["profile"][0]
    assert (first["module"], first["step"], first["operations"]) == ("0", "linear", 2 * 4 * 64 * 32)
    assert [event["name"] for event in json.loads(trace.read_text())][:2] == ["0", "2"]
    assert "GFLOP/s  of peak  module" in ptec("bench", pt2, "--seconds", 0, "--profile").stdout
