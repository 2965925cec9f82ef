"""Does the main job with the ptec that is installed beside this Python, in a folder of its own."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np

import ptec

DIGITS = Path(__file__).resolve().parents[1] / "examples" / "digits"


def main() -> None:
    assert ptec.__version__ == version("ptec")
    assert Path(ptec.__file__).with_name("py.typed").exists()
    command = shutil.which("ptec", path=sysconfig.get_path("scripts"))
    assert command and not Path(command).read_bytes().startswith(b"#!"), "the command is a script"

    subprocess.run([command, "compile", DIGITS / "model.pt2", "-o", "command.pte"], check=True)
    subprocess.run([command, "run", "command.pte", DIGITS / "images.npz"], check=True)
    ptec.compile(DIGITS / "model.pt2", "float.pte")
    assert Path("float.pte").read_bytes() == Path("command.pte").read_bytes()

    samples = [np.load(DIGITS / "calibration.npz")["arr_0"]]
    print(ptec.compile(DIGITS / "model.pt2", "int8.pte", quantize="int8", calibrate=samples, verify=True))
    scores = np.asarray(ptec.load("int8.pte")(np.load(DIGITS / "images.npz")["arr_0"]))
    labels = list(map(int, (DIGITS / "labels.txt").read_text().strip()))
    assert (scores.argmax(1) == labels).mean() > 0.97


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(suffix=" 模型", ignore_cleanup_errors=True) as scratch:
        os.chdir(scratch)
        main()
