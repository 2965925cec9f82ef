"""Compiling from Python."""

import html
import inspect
import json
import os
import re
import signal
import tempfile
import threading
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from executorch.runtime import Runtime
from torch import nn
from torch.testing import assert_close
from torch.utils.data import DataLoader, TensorDataset

import harness
import ptec

DIGITS = harness.ROOT / "examples/digits"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(temporary := tmp_path_factory.mktemp("temporary")))
    yield
    assert list(temporary.glob("ptec*")) == []


def network():
    return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.Dropout(), nn.Flatten(), nn.Linear(32, 4))


def stock(path, *inputs, method="forward"):
    program = Runtime.get().load_program(path)
    return [y.clone() if torch.is_tensor(y) else y for y in program.load_method(method).execute(inputs)]


def test_a_module_becomes_a_quantized_verified_program_in_one_call():
    module, images = network(), torch.randn(21, 3, 4, 4)
    loader = DataLoader(TensorDataset(images, torch.zeros(21)), batch_size=5)
    report = ptec.compile(module, "m.pte", example_inputs=images[:2], quantize="int8", calibrate=loader, verify=True)
    assert all(part.training for part in module.modules())
    (method,) = report.methods
    assert method.verification.passed
    assert method.quantization.calibration_samples == 10
    assert report.file_bytes == os.path.getsize("m.pte")
    assert os.listdir() == ["m.pte"]
    assert_close(stock("m.pte", images[:2])[0], module.eval()(images[:2]), atol=0.03, rtol=0)


class TwoInputs(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv1d(4, 4, 1)

    def forward(self, x, gain):
        return self.conv(x * gain)


def test_every_form_of_batch_gives_the_same_program(tmp_path):
    xs, gains = torch.randn(4, 1, 4, 3), torch.rand(4, 1, 1, 1)
    program = torch.export.export(TwoInputs(), (xs[0].clone(), gains[0].clone()))
    pairs = list(zip(xs, gains, strict=True))
    os.mkdir("files")
    for k, (x, gain) in enumerate(pairs):
        np.savez(f"files/{k}.npz", x=x, gain=gain)

    def compiled(data):
        ptec.compile(program, "m.pte", quantize="int8", calibrate=data)
        return (tmp_path / "m.pte").read_bytes()

    def reusing_buffers():
        x, gain = torch.empty(1, 4, 3), torch.empty(1, 1, 1)
        return ((x.copy_(a), gain.copy_(b)) for a, b in pairs)

    want = compiled("files")
    assert compiled(pairs[:1]) != want
    for data in [
        sorted((tmp_path / "files").iterdir()),
        pairs,
        reusing_buffers(),
        [(x.numpy(), gain.numpy(), "label") for x, gain in pairs],
        [{"label": 3, "gain": gain, "x": x} for x, gain in pairs],
        [({"gain": gain, "x": x}, 3) for x, gain in pairs],
        [(pair, 3) for pair in pairs],
        {"x": xs[:, 0], "gain": gains[:, 0]},
    ]:
        assert compiled(data) == want


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"quantize": "int8", "calibrate": iter(())}, ptec.Error, "does not fill one batch of 360"),
        ({"quantize": "int8", "calibrate": [torch.zeros(360, 2)]}, ptec.Error, r" samples/0.npz: .*input"),
        ({"quantize": "int8", "calibrate": [None]}, TypeError, "not NoneType"),
        ({"quantize": "int8", "group_size": "big"}, TypeError, "group_size cannot be 'big'"),
        ({"quantize": "int3"}, ptec.Error, "int3"),
        ({"backend": "cuda"}, ptec.Error, "cuda"),
        ({"calibrate": []}, TypeError, "calibrate needs quantize"),
        ({"soc": "SM8650"}, TypeError, "soc needs backend"),
        ({"dynamic_shapes": {}}, TypeError, "needs a module"),
        ({"backend": "qnn", "qnn_libs": "a long name for a folder", "performance": "x"}, ptec.Error, "no performance"),
    ],
)
def test_refusals_leave_no_file(options, kind, message):
    with pytest.raises(kind, match=message):
        ptec.compile(DIGITS / "model.pt2", "m.pte", **options)
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"backend": "portable", "runtime": "1.5"}, "--backend portable --runtime 1.5"),
        ({"dtype": "f16", "skip_passes": "fold-affine"}, "--dtype f16 --skip-pass fold-affine"),
        ({"constants": {"a": 1, "b": (2.5, True), "c": "x"}}, "--constant a=1 --constant b=2.5,true --constant c=x"),
        ({"weights": "w.ptd", "require_full": True}, "--weights w.ptd --require-full"),
        (
            {"quantize": "int8", "keep_float": "5", "ranges": "min-max", "without": ["bias-correction"]},
            "--quantize int8 --keep-float 5 --ranges min-max --without bias-correction",
        ),
        (
            {"quantize": "int8", "uint8_io": True, "channels_last_io": True, "layers": {"5": "int8-weights"}},
            "--quantize int8 --io uint8,channels-last --layer 5=int8-weights",
        ),
        ({"quantize": "int8", "min_snr": 60}, "--quantize int8 --min-snr 60"),
    ],
)
def test_keywords_do_what_the_flags_do(tmp_path, options, flags):
    assert harness.ptec("compile", DIGITS / "model.pt2", "-o", "command.pte", *flags.split()).returncode == 0
    ptec.compile(DIGITS / "model.pt2", "python.pte", **options)
    assert (tmp_path / "python.pte").read_bytes() == (tmp_path / "command.pte").read_bytes()


def test_dynamic_shapes_and_several_methods():
    module, x = nn.Linear(4, 2), torch.randn(5, 4)
    free = {"example_inputs": x[:2], "dynamic_shapes": [{0: torch.export.Dim("rows")}]}
    ptec.compile(module, "bounded.pte", **free, bounds=8)
    assert_close(stock("bounded.pte", x)[0], module(x))
    report = ptec.compile(module, "sized.pte", **free, shapes=[(2, 4), (5, 4)])
    assert [method.name for method in report.methods] == ["forward", "forward_5x4"]
    programs = {"a": torch.export.export(module, (x,)), "b": torch.export.export(nn.ReLU(), (x,))}
    report = ptec.compile(programs, "two.pte", quantize="int8", calibrate={"a": [x, x * 2], "b": [x]})
    assert [method.quantization.calibration_samples for method in report.methods] == [2, 1]
    assert_close(stock("two.pte", x, method="b")[0], x.relu())


def test_the_npu_worker_is_forked_beside_other_threads():
    stop = threading.Event()
    thread = threading.Thread(target=stop.wait)
    thread.start()
    try:
        report = ptec.compile(network(), "m.pte", example_inputs=torch.randn(1, 3, 4, 4), backend="qnn", soc="SM8550")
    finally:
        stop.set()
        thread.join()
    assert (report.npu.soc, report.methods[0].delegate_calls) == ("SM8550", 1)


def test_the_report(capsys):
    report = ptec.compile(DIGITS / "model.pt2", "m.pte", quantize="int8", report="r.json", time_passes=True)
    assert "fold-affine" in capsys.readouterr().err
    with open("r.json") as file:
        assert json.load(file) == json.loads(report.json())
    assert "wrote m.pte" in str(report)
    assert "one example input" in report.warnings[0]
    frame = re.fullmatch(
        r'<iframe sandbox="allow-scripts" [^<>]*srcdoc="([^"<>]*)"[^<>]*></iframe>', report._repr_html_()
    )
    assert html.unescape(frame[1]) == report.html()
    for record in (report, report.methods[0]):
        assert set(type(record).__annotations__) <= set(vars(record))


def test_verify_tells_a_wrong_program():
    x = torch.randn(2, 4)
    right, other = (torch.export.export(nn.Linear(4, 4), (x,)) for _ in range(2))
    ptec.compile(right, "m.pte")
    passed = ptec.verify(right, "m.pte", [x, x * 2, x * 3])
    assert passed and len(passed.calls) == 3
    assert set(ptec.Verification.__annotations__) <= set(vars(passed))
    assert not ptec.verify(other, "m.pte")


def test_ctrl_c_stops_calibration_and_other_threads_run_meanwhile(tmp_path):
    # Reaching the last sample would be an Error.
    samples = [str(DIGITS / "calibration.npz")] * 5000 + ["missing.npz"]
    ended = threading.Event()

    # The library has the samples open only while it calibrates.
    def interrupt():
        while not ended.wait(0.001):
            if "calibration.npz" in Path("/proc/self/maps").read_text():
                return os.kill(os.getpid(), signal.SIGINT)

    (tmp_path / "m.pte").write_text("old")
    thread = threading.Thread(target=interrupt)
    thread.start()
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            ptec.compile(DIGITS / "model.pt2", "m.pte", quantize="int8", calibrate=samples)
    finally:
        ended.set()
        thread.join()
    assert caught.value.__context__ is None
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_an_exception_from_progress_stops_the_compile():
    def progress(task, done, total):
        raise LookupError(task, done, total)

    with pytest.raises(LookupError, match="'calibrating', 1, 1"):
        ptec.compile(DIGITS / "model.pt2", "m.pte", quantize="int8", progress=progress)
    assert os.listdir() == []


def test_keywords_are_documented_and_versions_agree():
    named = [name for name in inspect.signature(ptec.compile).parameters if name != "options"]
    documented = re.findall(r"^ +([a-z]\w+): ", ptec.compile.__doc__, re.M)
    assert sorted(documented) == sorted([*named, *ptec._options.CompileOptions.__annotations__])
    assert tomllib.loads((harness.ROOT / "pyproject.toml").read_text())["project"]["version"] == ptec.__version__


def test_a_function_is_a_task_figure_and_a_target(tmp_path):
    def same_sign(exact, quantized):
        return (np.sign(exact[0]) == np.sign(quantized[0])).mean()

    net, data = torch.nn.Linear(64, 64).eval(), torch.randn(48, 64)
    options = {"quantize": "8da4w", "calibrate": data[:32], "evaluate": data[32:], "metrics": {"sign": same_sign}}

    def figure(**more):
        report = ptec.compile(net, tmp_path / "m.pte", example_inputs=data[:4], task="none", **options, **more)
        (only,) = report.methods[0].quantization.task_figures
        assert (only.name, only.answers) == ("sign", 4)
        return only.value

    assert figure() < 0.99 <= figure(targets={"sign": 0.99})
