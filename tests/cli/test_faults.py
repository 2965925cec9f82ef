"""Whatever goes wrong, an output is the old file or the whole new one, and nothing else is left behind."""

import json
import os
import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import numpy as np
import pytest
import torch

from harness import PTEC, ROOT, TIMEOUT_S, export_to, ptec
from stock import QNN_LIBS

DIGITS = ROOT / "examples/digits/model.pt2"
COMPILE = ["compile", "m.pt2", "-o", "out/m.pte"]
# Between them, these write every kind of file.
WRITERS = {
    "compile": [*COMPILE, "--weights", "out/m.ptd", "--report", "out/r.json"],
    "calibrate": ["compile", "tiny.pt2", "-o", "out/m.pte", "--quantize", "int8", "--save-statistics", "out/stats"],
    "run": ["run", "m.pt2", "-o", "out"],
    "bench": ["bench", "m.pt2", "--seconds", 0, "--trace", "out/r.json"],
}
OLD = dict.fromkeys(["m.pte", "m.ptd", "r.json", "stats", "0.npz"], b"old")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """Makes the environment for the faults in faults.c."""
    library = tmp_path_factory.mktemp("faults") / "faults.so"
    subprocess.run(["cc", "-shared", "-fPIC", Path(__file__).with_name("faults.c"), "-o", library], check=True)
    return lambda **faults: os.environ | {"LD_PRELOAD": str(library)} | {k: str(v) for k, v in faults.items()}


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """Quick to calibrate, but with work for two threads."""
    return export_to(tmp_path_factory.mktemp("tiny") / "m.pt2", torch.nn.Linear(128, 128), torch.randn(32, 128))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, tiny):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "m.pt2")
    shutil.copy(tiny, "tiny.pt2")
    os.utime("m.pt2", (0, 0))  # The clock may not tick between this copy and a change.
    os.mkdir("out")
    restore()


def restore():
    for name, data in OLD.items():
        Path("out", name).write_bytes(data)


def outputs():
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def limit(kind, size):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (size, size))}


@contextmanager
def stopped(args, environment):
    """The command where it has stopped itself. It then goes on, and gains `result`, which is what it printed."""

    def default_signals():
        for number in (signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)

    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([PTEC, *map(str, args)], env=environment, preexec_fn=default_signals, **pipes) as process:
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        try:
            yield process
        finally:
            process.send_signal(signal.SIGCONT)
        process.result, _ = process.communicate(timeout=TIMEOUT_S)


@pytest.mark.parametrize("named", [0, 1])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_disk_that_fills_at_any_write(faulty, writer, named):
    for k in count(1):
        done = ptec(*WRITERS[writer], env=faulty(FULL_FROM=k, NO_UNNAMED_FILES=named))
        if done.returncode == 0:
            break
        assert done.returncode == 1 and "No space left on device\n  help: make room" in done.stderr
        assert outputs() == OLD
    assert k > 1 and outputs().keys() == OLD.keys() and outputs() != OLD


@pytest.mark.parametrize("writer", WRITERS)
def test_a_limit_on_file_size(writer):
    done = ptec(*WRITERS[writer], **limit(resource.RLIMIT_FSIZE, 100))
    assert done.returncode == 1 and "cannot write out/" in done.stderr
    assert outputs() == OLD


@pytest.mark.parametrize("target", ["absent/m.pte", "out", "m.pt2/m.pte", "pipe"])
def test_an_output_that_cannot_be_a_file(target):
    os.mkfifo("pipe")
    done = ptec("compile", "m.pt2", "-o", target)
    assert done.returncode == 1 and f"cannot write {target}: " in done.stderr
    assert Path("pipe").is_fifo() and outputs() == OLD


def has_unnamed_files():
    try:
        os.close(os.open("out", os.O_TMPFILE | os.O_WRONLY))
    except OSError:
        return False
    return True


@pytest.mark.parametrize("writer", WRITERS)
def test_a_signal_in_mid_write(faulty, writer):
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL):
        for named in (0,) if number == signal.SIGKILL else (0, 1):
            with stopped(WRITERS[writer], faulty(STOP_AT_WRITE=1, NO_UNNAMED_FILES=named)) as process:
                process.send_signal(number)
            assert process.returncode == -number
            assert outputs().items() >= OLD.items()
            assert outputs() == OLD or (number == signal.SIGKILL and not has_unnamed_files())


def test_two_compiles_to_one_output(faulty):
    expected = {}
    for model in ("m.pt2", "tiny.pt2"):
        ptec("compile", model)
        expected[model] = OLD | {"m.pte": Path(model).with_suffix(".pte").read_bytes()}
    for named in (0, 1):
        with stopped(COMPILE, faulty(STOP_AT_WRITE=2, NO_UNNAMED_FILES=named)) as first:
            assert ptec("compile", "tiny.pt2", "-o", "out/m.pte", env=faulty(NO_UNNAMED_FILES=named)).returncode == 0
            assert outputs().items() >= expected["tiny.pt2"].items()
        assert first.returncode == 0 and outputs() == expected["m.pt2"]


def shrink(path):
    os.truncate(path, 100)


def overwrite(path):
    with open(path, "r+b") as file:
        file.seek(os.path.getsize(path) // 4)
        file.write(b"\1" * 64)


@pytest.mark.parametrize("change", [shrink, overwrite])
@pytest.mark.parametrize(
    ("args", "point"),
    [
        (COMPILE, {"STOP_AT_MAPPING": 1}),
        (COMPILE, {"STOP_AT_WRITE": 1, "NO_UNNAMED_FILES": 1}),
        (COMPILE, {"STOP_AT_WRITE": 4}),
        (WRITERS["run"], {"STOP_AT_MAPPING": 2}),
        (["inspect", "m.pt2"], {"STOP_AT_MAPPING": 2}),
    ],
)
def test_an_input_that_changes(faulty, args, point, change):
    with stopped([*args, "--json"], faulty(**point)) as process:
        change("m.pt2")
    assert process.returncode == 1 and outputs() == OLD
    assert json.loads(process.result)["error"]["message"] == "m.pt2 changed while it was in use"


def test_an_input_that_is_replaced_has_not_changed(faulty):
    ptec("compile", "m.pt2")
    with stopped(COMPILE, faulty(STOP_AT_WRITE=1)) as process:
        os.replace("tiny.pt2", "m.pt2")
    assert process.returncode == 0 and outputs()["m.pte"] == Path("m.pte").read_bytes()


def assert_refused_for_memory_or_whole(done, expected):
    if done.returncode == 0:
        assert outputs() == expected
        restore()
    else:
        assert done.returncode == 1 and "memory" in done.stderr, done.stderr
        assert all(data in (OLD[name], expected[name]) for name, data in outputs().items())


@pytest.mark.parametrize("fault", ["NO_MEMORY_AT", "NO_MEMORY_FROM"])
@pytest.mark.parametrize("args", [WRITERS["calibrate"], ["run", "tiny.pt2", "-o", "out", "--threads", 2]])
def test_a_failed_allocation(faulty, args, fault):
    allocations = int(ptec(*args, env=faulty(COUNT=1)).stderr.split()[-1])
    expected = outputs()
    restore()
    statuses = set()
    for k in np.linspace(1, allocations, 30, dtype=int):
        done = ptec(*args, env=faulty(**{fault: k}, NO_UNNAMED_FILES=1))
        assert_refused_for_memory_or_whole(done, expected)
        statuses.add(done.returncode)
    assert 1 in statuses


def test_each_allocation_from_reading_on_may_fail(faulty):
    args = ["run", "tiny.pt2", "--threads", 1]
    first, end = (int(ptec(*words, env=faulty(COUNT=1)).stderr.split()[-1]) for words in (["run", "absent"], args))
    for k in range(first, end):
        done = ptec(*args, env=faulty(NO_MEMORY_AT=k))
        assert done.returncode == 0 or (done.returncode == 1 and "memory" in done.stderr), (k, done.stderr)


def test_a_limit_on_memory():
    args = WRITERS["calibrate"]
    ptec(*args)
    expected = outputs()
    restore()
    statuses = set()
    for megabytes in [*range(12, 48, 2), 4096]:
        done = ptec(*args, **limit(resource.RLIMIT_AS, megabytes << 20))
        if done.returncode != 127:  # The system could not load it.
            assert_refused_for_memory_or_whole(done, expected)
            statuses.add(done.returncode)
    assert 0 in statuses


@pytest.mark.parametrize("args", [WRITERS["calibrate"], [*WRITERS["run"], "--threads", 4]])
def test_it_does_without_threads(faulty, args):
    ptec(*args)
    expected = outputs()
    restore()
    assert ptec(*args, env=faulty(NO_THREADS=1)).returncode == 0 and outputs() == expected


@pytest.mark.parametrize("fault", [{"NO_THREADS": 1}, {"KILL_WORKER_AT": 3}, {"KILL_WORKER_AT": 5}])
def test_no_layer_is_blamed_for_a_worker_that_is_cut_off(faulty, fault):
    done = ptec(
        "compile", "tiny.pt2", "-o", "out/m.pte", "--backend", "qnn", "--qnn-libs", QNN_LIBS, env=faulty(**fault)
    )
    assert done.returncode == 1 and "Qualcomm's compiler was ended by" in done.stderr
    assert outputs() == OLD


@pytest.mark.parametrize("link", [os.link, os.symlink])
@pytest.mark.parametrize(
    ("words", "victim", "name"),
    [
        ("compile m.pt2 -o", "m.pt2", "x"),
        ("compile m.pt2 --weights", "m.pt2", "x"),
        ("compile m.pt2 --report", "m.pt2", "x.json"),
        ("compile m.pt2 --quantize int8 --calibrate samples --save-statistics", "samples/a.npz", "x"),
        ("compile m.pt2 --quantize int8 --calibrate a.txt -o", "a.txt", "x"),
        ("bench m.pt2 samples/a.npz --trace", "samples/a.npz", "x.json"),
        ("run m.pt2 samples/a.npz samples/a.npz -o", "samples/a.npz", "out/1.npz"),
        ("run m.pt2 -o", "m.pt2", "samples/0.npz"),
    ],
)
def test_an_output_that_is_an_input(words, victim, name, link):
    os.mkdir("samples")
    shutil.copy(DIGITS.with_name("images.npz"), "samples/a.npz")
    Path("a.txt").write_text("words")
    before = Path(victim).read_bytes()
    link(os.path.abspath(victim), name)
    done = ptec(*words.split(), os.path.dirname(name) or name)
    assert done.returncode == 1 and f"the output {name} is also an input, as {victim}" in done.stderr
    assert Path(victim).read_bytes() == before and outputs()["0.npz"] == b"old"


def test_a_model_that_has_the_default_outputs_name():
    os.rename("m.pt2", "m.pte")
    done = ptec("compile", "m.pte")
    assert done.returncode == 1 and "the output m.pte is also an input" in done.stderr
    assert Path("m.pte").read_bytes() == DIGITS.read_bytes()


def test_two_outputs_with_one_name():
    done = ptec("compile", "m.pt2", "-o", "new", "--weights", "out/../new")
    assert done.returncode == 1 and "is also another output" in done.stderr
