"""The stock ExecuTorch runtimes that judge programs.

PTEC_RUNTIMES names them, as in "1.5.0:x86 1.6.0:a76 1.2.0:x86". `python -m stock` installs those.
"""

import functools
import importlib.util
import json
import os
import signal
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from stock import wire

ROOT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("PTEC_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "ptec"))
DELEGATE = Path(os.environ.get("PTEC_EXECUTORCH_LIBRARY", ROOT / "build/release/libptec_executorch.so"))
QNN_LIBS = Path(importlib.util.find_spec("onnxruntime_qnn").origin).parent
# Only there to end a hang.
TIMEOUT_S = 300
# Of the releases whose wheels have C++ libraries.
OLDEST, NEWEST = "1.5.0", "1.6.0"
# XNNPACK picks its kernels by core. These are qemu's names.
CORES = {
    "a53": "cortex-a53",  # NEON alone.
    "a55": "cortex-a55",  # Dot products and f16, in order.
    "a76": "cortex-a76",  # Dot products and f16.
    "a710": "cortex-a710",  # And i8mm.
    "sme": "max,sme-default-vector-length=64",
}
CORES_IN_DEBIANS_QEMU = ("a53", "a76")
# glibc then fills freed memory, so that a read of it shows every time.
FILL_FREED_MEMORY = {"MALLOC_PERTURB_": "165"}


class CallError(AssertionError):
    """The runtime loaded the program, and answered a call with an error."""


@dataclass(frozen=True)
class Stock:
    release: str
    cpu: str = "x86"

    def __str__(self):
        return f"{self.release}:{self.cpu}"

    @property
    def version(self):
        return tuple(map(int, self.release.split(".")[:2]))

    @property
    def kind(self):
        if self.version < (1, 5):
            return "python"
        return "x86_64" if self.cpu == "x86" else "aarch64"

    @property
    def folder(self):
        return CACHE / "runtimes" / f"{self.release}-{self.kind}"

    @property
    def delegate_library(self):
        """ptec's backend, which `make test` builds for the newest release only."""
        if self.release != NEWEST:
            return None
        return DELEGATE if self.cpu == "x86" else ROOT / "build/delegate-aarch64" / DELEGATE.name

    def can_pass(self, calls):
        """These are limits of the Python binding, not of the runtime."""
        inputs = [x for call in calls for x in call]
        if self.version <= (1, 2) and any(getattr(x, "ndim", None) == 0 for x in inputs):
            return False
        return self.version > (1, 2) or not any(isinstance(x, float) for x in inputs)

    def run(self, pte, calls, method="forward", **options):
        """The outputs of each call, on one instance. A call is a flat list of inputs."""
        results = self.session([pte], [(0, method, inputs) for inputs in calls], **options)
        for result in results:
            if isinstance(result, CallError):
                raise result
        return results

    def session(self, programs, calls, source="file"):
        """The outputs or the CallError of each call, which is the index of a program, a method and its inputs.

        A program is a path, or "PROGRAM.pte,WEIGHTS.ptd". `source` is "file", "buffer" to load from memory, or
        "shared" to give all of a program's methods the same arenas.
        """
        install(self)
        with tempfile.TemporaryDirectory() as scratch:
            given, results, log = (Path(scratch, name) for name in ("calls", "results", "log"))
            given.write_bytes(b"".join(wire.pack_call(*call) for call in calls))
            log.touch()
            with_delegate = any(needs_delegate(str(program).split(",")[0]) for program in programs)
            status = self._launch(log, [source, *map(str, (given, results, *programs))], with_delegate)
            said = log.read_text(errors="replace")
            if status:
                raise AssertionError(f"the stock runtime {self} {ending(status)}:\n{said}")
            return [
                CallError(f"the stock runtime {self} failed a call with error {error}:\n{said}") if error else outputs
                for error, outputs in wire.unpack_results(results.read_bytes())
            ]

    def _launch(self, log, arguments, with_delegate):
        if self.kind == "python":
            server = _wheel_server(self.folder)
            print(json.dumps([str(log), *arguments]), file=server.stdin, flush=True)
            return int(server.stdout.readline())
        command = [self.folder / "runner", *arguments]
        preload = f"LD_PRELOAD={self.delegate_library if with_delegate else ''}"
        if self.cpu == "x86":
            command = ["env", preload, *command]
        else:
            command = [
                _qemu(self.cpu),
                "-L",
                "/usr/aarch64-linux-gnu",
                "-cpu",
                CORES[self.cpu],
                "-E",
                preload,
                *command,
            ]
        with log.open("w") as out:
            return subprocess.run(command, stdout=out, stderr=out, env=_environment(), timeout=TIMEOUT_S).returncode


def parse(names):
    return [Stock(*name.split(":")) for name in names.split()]


# Every program test runs on these.
RUNTIMES = parse(os.environ.get("PTEC_RUNTIMES") or f"{OLDEST}:x86 {NEWEST}:x86")
# Emulation is slow, so by default only the tests of what differs on Arm run there.
WITH_ARM = RUNTIMES + parse("" if os.environ.get("PTEC_RUNTIMES") else f"{OLDEST}:a53 {OLDEST}:a76 {NEWEST}:a76")


def needs_delegate(pte):
    return b"PtecBackend" in Path(pte).read_bytes()


def ending(status):
    return f"died ({signal.strsignal(-status)})" if status < 0 else f"exited with status {status}"


@functools.cache
def install(runtime):
    script = [ROOT / "scripts/install-runtime.sh", runtime.folder, runtime.release, runtime.kind]
    subprocess.run(script, env=os.environ | {"PYTHON": sys.executable}, check=True)


def _environment():
    return os.environ | FILL_FREED_MEMORY | {"LD_LIBRARY_PATH": str(QNN_LIBS)}


@functools.cache
def _qemu(core):
    if core in CORES_IN_DEBIANS_QEMU:
        return "qemu-aarch64"
    subprocess.run([ROOT / "scripts/install-qemu.sh", CACHE / "qemu"], check=True)
    return CACHE / "qemu/bin/qemu-execve-aarch64"


@functools.cache
def _wheel_server(folder):
    command = [folder / "bin/python", "-E", Path(__file__).with_name("wheel_runner.py")]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=_environment())
