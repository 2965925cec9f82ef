from pathlib import Path

from fuzz.damage import sweep

DIGITS = Path(__file__).parents[2] / "examples/digits"


def test_a_damaged_export_is_refused_or_the_same_and_a_damaged_program_never_crashes():
    outcomes = sweep(DIGITS / "model.pt2", DIGITS / "images.npz", count=60)
    assert set(outcomes) == {".pt2 refused", ".pt2 the same", ".pte refused", ".pte ran"}
