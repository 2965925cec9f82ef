"""What every command has in common."""

import json
import os
import pty
import re
import shlex
import struct
import subprocess

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

from harness import PTEC, ROOT, TIMEOUT_S, export_to, ptec

DIGITS = ROOT / "examples/digits/model.pt2"
IMAGES = DIGITS.with_name("images.npz")
COMMANDS = re.findall(r"^  ([a-z]+)  ", ptec("--help").stdout, re.MULTILINE)


def on_a_terminal(*args, **variables):
    ours, theirs = pty.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | variables
    with subprocess.Popen([PTEC, *map(str, args)], stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, pytest.raises(OSError, match="Input/output"):
            while True:
                shown += terminal.read(4096)
    return shown.decode().replace("\r\n", "\n")


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_whose_flags_exist(command, tmp_path):
    done = ptec(command, "--help")
    assert (done.returncode, done.stdout) == (0, ptec("help", command).stdout)
    assert "--json" in done.stdout and "--quiet" in done.stdout
    examples = re.findall(r"^  ptec (.*)", done.stdout.split("Examples:")[1], re.MULTILINE)
    assert examples
    for example in examples:
        # Its files are not there, but it is not wrong usage.
        assert ptec(*shlex.split(example), cwd=tmp_path).returncode in (0, 1)


def test_version():
    version = json.loads(ptec("--version", "--json").stdout)["version"]
    assert re.fullmatch(r"\d+\.\d+\.\d+", version)
    assert ptec("--version").stdout == f"ptec {version}\n"


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("compiel m.pt2", "did you mean compile?"),
        ("m.pt2", "did you mean ptec compile m.pt2?"),
        ("--verison", "did you mean --version?"),
        ("frobnicate", "no command frobnicate\n  help: see ptec --help"),
        ("compile m.pt2 --quantise int8", "did you mean --quantize?"),
        ("compile --bakend=qnn", "did you mean --backend?"),
        ("compile m.pt2 --require_full", "did you mean --require-full?"),
        ("compile m.pt2 --calib x", "did you mean --calibrate?"),
        ("compile m.pt2 --zebra", "no flag --zebra\n  help: see ptec compile --help"),
        ("compile m.pt2 --backend XNNPAK", "did you mean xnnpack?"),
        ("compile m.pt2 --backend metal", "choose one of "),
        ("compile m.pt2 --io uint8,channel-last", "did you mean channels-last?"),
        ("compile m.pt2 --layer head=int8-weigths", "did you mean int8-weights?"),
        ("compile m.pt2 -quantize int8", "no flag -quantize\n  help: did you mean --quantize?"),
        ("compile m.pt2 --verify=no", "--verify takes no value"),
        ("compile m.pt2 --backend qnn --soc sm87500", "did you mean SM8750?"),
        ("compile m.pt2 --backend", "--backend needs a value"),
        ("compile m.pt2 -o a -o b", "--output is given more than once"),
        ("compile m.pt2 --calibrate x", "--calibrate needs --quantize"),
        ("compile m.pt2 --soc SM8650", "--soc needs --backend qnn"),
        ("compile m.pt2 --report r.txt", "ends in .html or .json"),
        ("run m.pt2 --threads -1", "--threads takes a whole number from 0 to 4096, not -1"),
        ("bench m.pt2 --seconds nan", "--seconds takes a number, not nan"),
        ("inspect a b", "one argument too many: b"),
        ("inspect", "MODEL.pt2|.pte is missing"),
    ],
)
def test_a_mistake_gets_a_suggestion(words, expected):
    done = ptec(*words.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert expected in done.stderr


@pytest.mark.parametrize("command", ["compile", "verify", "run", "bench", "inspect", "ops", "socs"])
def test_json_and_quiet(command, tmp_path):
    program = tmp_path / "m.pte"
    assert ptec("compile", DIGITS, "-o", program).returncode == 0
    extra = {"compile": ["-o", program], "verify": [program], "bench": ["--seconds", 0]}.get(command, [])
    args = [command] if command in ("ops", "socs") else [command, DIGITS, *extra]
    assert json.loads(ptec(*args, "--json").stdout)
    done = ptec("-q", *args)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_an_error_is_json_too():
    for args, status in [(["inspect", "absent.pt2"], 1), (["inspect", "--grpah"], 2), (["inspetc"], 2)]:
        done = ptec(*args, "--json")
        error = json.loads(done.stdout)["error"]
        assert done.returncode == error["status"] == status
        assert error["message"] in done.stderr


def test_run_gives_every_value_as_json(tmp_path):
    model = export_to(tmp_path / "m.pt2", lambda x, n: (1 / x, n + 1), torch.tensor([4.0, 0]), torch.tensor(2**60))
    [call] = json.loads(ptec("run", model, "--json").stdout)["calls"]
    outputs = [(output["dtype"], output["sizes"], output["values"]) for output in call["outputs"]]
    assert outputs == [("f32", [2], [0.25, "Infinity"]), ("i64", [], [2**60 + 1])]


def test_a_result_that_cannot_be_printed_is_a_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([PTEC, "socs"], stdout=full, stderr=subprocess.PIPE, text=True, timeout=TIMEOUT_S)
    assert (done.returncode, done.stderr) == (1, "error: cannot write to standard output\n")


@pytest.mark.parametrize("args", [["inspect", "absent.pt2"], ["--help"]])
def test_colour_is_for_terminals_that_want_it(args):
    done = ptec(*args)
    plain = done.stdout + done.stderr
    assert "\x1b" not in plain
    assert on_a_terminal(*args) != plain == re.sub(r"\x1b\[[\d;]+m", "", on_a_terminal(*args))
    assert on_a_terminal(*args, NO_COLOR="1") == on_a_terminal(*args, TERM="dumb") == plain


def test_progress_is_for_terminals(tmp_path):
    args = [
        "compile",
        DIGITS,
        "-o",
        tmp_path / "m.pte",
        "--quantize",
        "int8",
        "--calibrate",
        IMAGES,
        DIGITS.with_name("calibration.npz"),
    ]
    assert re.search(r"\r.* \[#+ +\] 1 of 2", on_a_terminal(*args))
    assert "\r" not in on_a_terminal(*args, "--quiet")
    assert " of 2" not in ptec(*args).stderr


def test_no_command_lets_a_control_character_through(tmp_path):
    name = "a\x1bc\x07\x9bb"

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module(name, nn.Sequential(nn.Embedding(3, 2), nn.Linear(2, 2)))

        def forward(self, x):
            return getattr(self, name)(x)

    model = export_to(tmp_path / "m.pt2", Net(), torch.tensor([1]))
    safetensors.torch.save_file({name: torch.tensor([1])}, tmp_path / "inputs")
    for args in [
        ["compile", model, "--dump-after", "all", "--quantize", "int8-weights"],
        ["compile", model, "--require-full"],
        ["compile", model, f"--{name}"],
        ["bench", model, "--profile", "--seconds", 0],
        ["inspect", model, "--graph"],
        ["bench", model.with_suffix(".pte"), "--profile", "--seconds", 0],
        ["verify", model, model.with_suffix(".pte"), tmp_path / "inputs"],
        ["run", model, tmp_path / "inputs"],
    ]:
        for more in ([], ["--json"]):
            shown = on_a_terminal(*args, *more, NO_COLOR="1")
            assert re.search("(u001b|x1b)c" if more else "x1bc", shown)
            assert not re.search("[\x00-\x09\x0b\x0c\x0e-\x1f\x7f-\x9f]", shown)


def test_inputs_and_samples_are_read_by_content(tmp_path):
    [images] = np.load(IMAGES).values()
    (tmp_path / "samples").mkdir()
    npy, tensors = tmp_path / "samples/0.npy", tmp_path / "samples/1.safetensors"
    np.save(npy, np.asfortranarray(images))
    safetensors.torch.save_file({"arr_0": torch.from_numpy(images)}, tensors)
    (tmp_path / "misnamed.npz").write_bytes(tensors.read_bytes())
    calls = json.loads(ptec("run", DIGITS, IMAGES, npy, tensors, tmp_path / "misnamed.npz", "--json").stdout)["calls"]
    assert calls == [calls[0]] * 4
    np.save(npy, images[::-1])
    done = ptec("compile", DIGITS, "-o", tmp_path / "m.pte", "--quantize", "int8", "--calibrate", npy.parent)
    assert "calibrated on 2 samples" in done.stdout


def test_safetensors_of_every_dtype_and_in_the_order_of_their_numbers(tmp_path):
    kinds = ["bool", "uint8", "int8", "short", "int", "long", "half", "bfloat16", "float", "double", "float", "float"]
    inputs = [torch.tensor([0, k + 1]).to(getattr(torch, kind)) for k, kind in enumerate(kinds)]
    model = export_to(tmp_path / "m.pt2", lambda *xs: torch.stack([x.float() for x in xs]), *inputs)
    safetensors.torch.save_file({f"arr_{k}": x for k, x in enumerate(inputs)}, tmp_path / "in", {"format": "pt"})
    [call] = json.loads(ptec("run", model, tmp_path / "in", "--json").stdout)["calls"]
    assert call["outputs"][0]["values"] == [value for k in range(12) for value in (0, k + 1)]


def entry(name="x", dtype="F32", shape=(2,), offsets=(0, 8)):
    return f'"{name}": ' + json.dumps({"dtype": dtype, "shape": shape, "data_offsets": offsets})


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        (entry(offsets=(12, 20)), "cut short"),
        (entry(offsets=(0, 2**64 - 1)), "cut short"),
        (entry(offsets=(8, 0)), "ends before it begins"),
        (entry(offsets=(-8, 0)), "header is damaged"),
        (entry(offsets=(0,)), "two offsets"),
        (entry(shape=(3,)), "needs 12 bytes, but it has 8"),
        (entry(shape=(-2, -1)), "negative size"),
        (entry(shape=(2**62, 2**62)), "tensor x: "),
        (entry(shape=(0, 2**62, 2**62), offsets=(0, 0)), "tensor x: "),
        (entry(dtype="F8_E4M3"), "F8_E4M3, is not supported"),
        (entry() + "," + entry("y", offsets=(4, 12)), "x and y overlap"),
        (entry() + "," + entry(offsets=(8, 16)), "two tensors are called x"),
        ('"x": 1', "header is damaged"),
        ('"x": {', "header is damaged"),
        (None, "damaged or cut short"),
    ],
)
def test_damaged_safetensors_are_refused(tmp_path, header, expected):
    text = ("{" + (header or "") + "}").encode()
    (tmp_path / "in").write_bytes(struct.pack("<Q", len(text) if header else 1000) + text + bytes(16))
    done = ptec("run", DIGITS, tmp_path / "in")
    assert done.returncode == 1
    assert str(tmp_path / "in") in done.stderr and expected in done.stderr
