"""What users stored with a release opens whole in every later one."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import ROOT, export_to, ptec, run_on_engine, run_on_stock_runtime
from stored_statistics import with_another_graph_hash

RELEASE = ROOT / "tests/fixtures/released/3260eaa"
MODEL, STATISTICS = RELEASE / "model.pt2", RELEASE / "int8.statistics"
IMAGES = ROOT / "examples/digits/images.npz"
CALL = [torch.from_numpy(array) for array in np.load(IMAGES).values()]


def snr(program: Path) -> float:
    """The release's own programs run on the engine: its int8 one is wrong on some stock runtimes."""
    run = run_on_engine if program.parent == RELEASE else run_on_stock_runtime
    exact, got = run_on_engine(MODEL, [CALL])[0][0], run(program, [CALL])[0][0]
    return 20 * torch.log10(exact.norm() / (got - exact).norm()).item()


def compile_with(statistics: Path, program: Path, *flags: object, model: Path = MODEL, status: int = 0) -> str:
    done = ptec("compile", model, "-o", program, "--quantize", "int8", "--statistics", statistics, *flags)
    assert done.returncode == status, done.stderr
    return done.stderr


@pytest.mark.parametrize("name, least_snr", [("float.pte", 100), ("int8.pte", 30)])
def test_programs_open(name: str, least_snr: float) -> None:
    program = RELEASE / name
    described = json.loads(ptec("inspect", program, "--json").stdout)
    assert [entry["type"] for entry in described["inputs"]] == ["f32[360,1,8,8]"]
    assert snr(program) > least_snr
    done = ptec("verify", MODEL, program, IMAGES)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    ("name", "faults"),
    [
        ("constant", ["free after loading"]),
        ("cache", ["same weights from the weight cache"]),
        ("pointwise", ["1x1 convolution"]),
        ("f16", ["sums in f16", "no f16 arithmetic"]),
        ("sizes", ["does not check its sizes"]),
        ("state", ["state that another writes"]),
    ],
)
def test_inspect_says_which_programs_to_compile_again(name, faults):
    notes = json.loads(ptec("inspect", RELEASE / f"faulty/{name}.pte", "--json").stdout)["notes"]
    for note, fault in zip(notes, faults, strict=True):
        assert note.startswith("compile it again") and fault in note


def test_verify_says_so_too_and_not_of_a_new_program(tmp_path):
    model = export_to(tmp_path / "m.pt2", lambda x: x * 3, torch.randn(4, 8))
    assert "compile it again" in ptec("verify", model, RELEASE / "faulty/constant.pte").stdout
    assert ptec("compile", model).returncode == 0
    assert "compile it again" not in ptec("verify", model, tmp_path / "m.pte").stdout


def test_statistics_give_the_quality_that_they_gave(tmp_path: Path) -> None:
    compile_with(STATISTICS, tmp_path / "m.pte")
    assert snr(tmp_path / "m.pte") > snr(RELEASE / "int8.pte") - 0.1


def test_statistics_outlast_their_graph_and_migrate(tmp_path: Path) -> None:
    program, migrated = tmp_path / "m.pte", tmp_path / "migrated"
    compile_with(STATISTICS, program)
    expected = program.read_bytes()
    orphan = with_another_graph_hash(STATISTICS, tmp_path / "orphan")
    assert "matched by their order" in compile_with(orphan, program, "--save-statistics", migrated)
    assert program.read_bytes() == expected
    assert migrated.read_bytes()[8] == 3
    assert compile_with(with_another_graph_hash(migrated, orphan), program) == ""
    assert program.read_bytes() == expected


def test_statistics_are_not_taken_for_values_that_they_lack(tmp_path: Path) -> None:
    """Without this pass, each convolution's result is another: it comes before the batch norm."""
    program, skip = tmp_path / "m.pte", ("--skip-pass", "fold-affine")
    assert "have no range for a result of aten.conv2d" in compile_with(STATISTICS, program, *skip, status=1)
    said = compile_with(STATISTICS, program, *skip, "--calibrate", ROOT / "examples/digits/calibration.npz")
    assert "calibrated on the samples" in said and snr(program) > 25


def test_statistics_are_refused_for_the_same_layers_with_other_weights(tmp_path: Path) -> None:
    exported = torch.export.load(MODEL)
    torch.manual_seed(0)
    for weight in exported.state_dict.values():
        if weight.dim() > 1:
            weight.data += torch.randn_like(weight) * weight.std() / 2
    torch.export.save(exported, tmp_path / "other.pt2")
    said = compile_with(STATISTICS, tmp_path / "m.pte", model=tmp_path / "other.pt2", status=1)
    assert "recorded on another model" in said


def test_statistics_of_version_2_outlast_their_graph(tmp_path: Path) -> None:
    """The probe's noise, the fingerprints and the hash of the weights must stay what they were."""
    saved = with_another_graph_hash(ROOT / "tests/fixtures/released/statistics_2/int8.statistics", tmp_path / "saved")
    assert compile_with(saved, tmp_path / "m.pte") == ""
    assert snr(tmp_path / "m.pte") > snr(RELEASE / "int8.pte") - 0.1
