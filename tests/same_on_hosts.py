"""Checks that each host's command writes the same programs, and that those pass on the stock runtime."""

import argparse
import logging
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

from random_graphs.judge import export
from random_graphs.program import Program

ROOT = Path(__file__).resolve().parents[1]
NATIVE = [os.environ["PTEC"]]
OTHERS = {host: [ROOT / "scripts/hosts/run.sh", host, "ptec"] for host in ("aarch64", "windows")}


def wheel_command(folder):
    (wheel,) = (ROOT / "dist").glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder)
    command = folder / "ptec.libs/ptec"
    command.chmod(0o755)
    return [command]


def compiled(command, model, pte, backend):
    """The program's bytes, or None for a refusal."""
    done = subprocess.run([*command, "compile", model, "-o", pte, "--backend", backend, "-q"], capture_output=True)
    assert done.returncode in (0, 1), done.stderr
    return pte.read_bytes() if done.returncode == 0 else None


def faults_of(model, others, pte):
    for backend in ("portable", "xnnpack"):
        programs = {host: compiled(command, model, pte, backend) for host, command in others.items()}
        expected = compiled(NATIVE, model, pte, backend)
        yield from (f"{host} differs for {backend}" for host, program in programs.items() if program != expected)
    if expected is not None:
        verify = [*NATIVE, "verify", model, pte, "--on", "executorch"]
        done = subprocess.run(verify, capture_output=True, text=True, env=os.environ | {"PTEC_PYTHON": sys.executable})
        if done.returncode != 0:
            yield f"it fails on the stock runtime:\n{done.stdout}{done.stderr}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, nargs="*", help="exports to compile, besides the demo's and random ones")
    parser.add_argument("--seeds", type=int, default=20, help="how many random graphs")
    args = parser.parse_args()
    logging.disable(logging.CRITICAL)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        others = OTHERS | {"manylinux": wheel_command(scratch / "wheel")}
        seeded = {scratch / f"seed_{seed}.pt2": Program(seed) for seed in range(args.seeds)}
        models = [ROOT / "examples/digits/model.pt2", *args.models]
        models += [path for path, program in seeded.items() if export(program, path)]
        faults = [f"{model}: {fault}" for model in models for fault in faults_of(model, others, scratch / "out.pte")]
    print(*faults, f"{len(models)} models on {', '.join(others)}: {len(faults)} faults", sep="\n")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
