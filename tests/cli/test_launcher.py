"""The command that a wheel puts among the scripts."""

import shutil
import subprocess
from pathlib import Path

import pytest

from harness import PTEC, ptec


@pytest.fixture
def launcher(tmp_path):
    (tmp_path / "bin").mkdir()
    return Path(shutil.copy(Path(PTEC).parent / "scripts/ptec", tmp_path / "bin"))


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def install(packages, version=None):
    """Gives the place of the real command."""
    (packages / f"ptec-{version or ptec('--version').stdout.split()[1]}.dist-info").mkdir(parents=True)
    (packages / "ptec.libs").mkdir()
    return packages / "ptec.libs/ptec"


@pytest.mark.parametrize("packages", ["lib/python3.13/site-packages", "lib64/python3/dist-packages", "."])
def test_it_starts_its_own_release_even_through_a_link(tmp_path, launcher, packages):
    script(install(tmp_path / "lib/python3.10/site-packages", "0.0.1"), "echo old")
    script(install(tmp_path / packages), 'printf "%s|" "$@"; exit 7')
    (tmp_path / "link").symlink_to(launcher)
    done = subprocess.run([tmp_path / "link", "a b", ""], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (7, "a b||")


def test_the_command_uses_the_python_beside_the_launcher(tmp_path, launcher):
    install(tmp_path / "lib/python3.13/site-packages").hardlink_to(shutil.copy(PTEC, tmp_path / "copy"))
    script(tmp_path / "bin/python3", "exit 9")
    done = subprocess.run([launcher, "compile", "some/name"], capture_output=True, text=True, env={}, cwd=tmp_path)
    assert f"{tmp_path}/bin/python3 did not run" in done.stderr and "exit status 9" in done.stderr


def test_alone_it_says_what_to_do(launcher):
    done = subprocess.run([launcher], capture_output=True, text=True)
    assert done.returncode == 1 and "install it again" in done.stderr
