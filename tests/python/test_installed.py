"""The C++ library as `cmake --install` leaves it, and what a build says when it lacks a library."""

import subprocess
from pathlib import Path

import pytest

from harness import PTEC, ROOT


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def prefix(tmp_path):
    run("cmake", "--install", Path(PTEC).parent, "--prefix", tmp_path / "first")
    # An installation can be moved.
    return (tmp_path / "first").rename(tmp_path / "prefix")


def test_the_example_builds_against_the_installed_library(prefix, tmp_path):
    (library,) = prefix.rglob("libptec.so")
    symbols = run("nm", "--dynamic", "--defined-only", "--just-symbols", library).split()
    assert symbols and all("4ptec" in symbol[:10] for symbol in symbols)
    assert not {path.name for path in (prefix / "include/ptec").iterdir()} & {"ir", "ops", "formats", "engine"}

    build, digits = tmp_path / "build", ROOT / "examples/digits"
    run("cmake", "-G", "Ninja", "-S", ROOT / "examples/cpp", "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build)
    read = run(build / "digits", digits, tmp_path / "digits.pte")
    assert sum(a != b for a, b in zip(read, (digits / "labels.txt").read_text(), strict=True)) < 10
    refused = subprocess.run([build / "digits", tmp_path, tmp_path / "x.pte"], capture_output=True, text=True)
    assert refused.returncode == 1 and "cannot open" in refused.stderr


def test_a_missing_library_is_named_with_its_package(tmp_path):
    hidden = [f"-DCMAKE_DISABLE_FIND_PACKAGE_{name}=ON" for name in ("simdjson", "CLI11")]
    done = subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *hidden], capture_output=True, text=True)
    assert done.returncode != 0
    assert "apt-get install libsimdjson-dev libcli11-dev\n" in done.stderr
    assert "brew install simdjson cli11\n" in done.stderr and "conda-forge simdjson cli11\n" in done.stderr
