"""The HTML report, as a browser shows it."""

import json
import zipfile

import pytest
import torch
from torch import nn

from browser import Browser
from harness import ROOT, Fn, export_to, ptec

DIGITS = ROOT / "examples/digits"
NAMES = ".body .row > :first-child"


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    browser = Browser(tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture
def show(browser, tmp_path):
    """Compiles, opens the page and returns the JSON report. The page must raise nothing, and fetch only itself."""
    page = tmp_path / "report.html"

    def show(*args):
        done = ptec("compile", *args, "-o", tmp_path / "out.pte", "--report", page, "--json")
        assert done.returncode == 0, done.stderr
        browser.open(page)
        return json.loads(done.stdout)

    yield show
    assert browser.seen("Runtime.exceptionThrown", "Log.entryAdded") == []
    assert [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")] == [page.as_uri()]


@pytest.fixture
def lookup(tmp_path):
    body = nn.Sequential(nn.Linear(8, 32), nn.Tanh(), nn.Linear(32, 2))
    net = Fn(lambda x, table, body: body(table(x)), table=nn.Embedding(10, 8), body=body)
    return export_to(tmp_path / "m.pt2", net, torch.tensor([1, 2, 3]))


def test_the_tree_folds_searches_and_sorts(browser, show, lookup):
    show(lookup)
    assert browser.texts(".name b") == ["table", "body", "0", "1", "2"]
    assert browser.texts(".body .chip") == ["portable", "xnnpack", "xnnpack", "xnnpack"]
    browser.click(".head button", "Weights")
    assert browser.texts(".name b") == ["body", "0", "2", "1", "table"]
    browser.click(".name b", "body")
    assert browser.texts(".name b") == ["body", "table"]
    browser.search("TANH")
    assert browser.texts(NAMES) == ["body1 op", "1tanh"]
    browser.search("no such layer")
    assert browser.texts(".body") == ["Nothing matches."]


def test_a_fallback_has_its_reason_and_source(browser, show, lookup):
    [fallback] = show(lookup)["methods"][0]["fallbacks"]
    assert ".py:" in fallback["source"]
    browser.click(".plot", across=0.1)
    assert {"table", fallback["reason"], fallback["source"]} <= set(browser.texts(".facts dd"))
    browser.click(".tabs button", "Fallbacks")
    assert browser.texts(".body .row > *") == [fallback[key] for key in ("module", "op", "reason", "source")]


@pytest.mark.parametrize("backend", ["xnnpack", "portable"])
def test_every_byte_of_the_file_is_accounted_for(browser, show, lookup, backend):
    file_bytes = show(lookup, "--backend", backend)["file_bytes"]
    browser.click(".tabs button", "File size")
    sizes = {}
    for name in browser.texts(NAMES):
        browser.click(NAMES, name)
        sizes[name] = int(browser.texts(".facts dd")[-1].replace(",", ""))
    assert sum(sizes.values()) == file_bytes
    assert (sizes["table"], sizes["body.0"], sizes["body.2"]) == (4 * 10 * 8, 4 * 9 * 32, 4 * 33 * 2)


def test_the_chart_shows_what_is_live_at_each_op(browser, show, lookup):
    show(lookup)
    browser.click(".plot", across=0.6)
    # The delegate's input and output, and tanh's.
    assert browser.texts(".tip .dim") == [f"{3 * 4 * (8 + 2)} B planned, and about {2 * 3 * 4 * 32} B inside xnnpack"]


def test_quantization_lists_the_worst_layer_first(browser, show):
    report = show(DIGITS / "model.pt2", "--quantize", "int8", "--calibrate", DIGITS / "calibration.npz")
    layers = sorted(report["methods"][0]["quantization"]["layers"], key=lambda layer: layer["output_snr_db"])
    browser.click(".tabs button", "Quantization")
    assert browser.texts(NAMES)[: len(layers)] == [layer["module"] for layer in layers]
    assert float(browser.texts(".meter")[0].removesuffix(" dB")) == pytest.approx(layers[0]["snr_db"], abs=0.06)


def test_task_figures_samples_and_schemes_are_shown(browser, show):
    samples = DIGITS / "calibration.npz", DIGITS / "images.npz"
    flags = "--quantize", "int8", "--calibrate", *samples, "--evaluate", *samples, "--compare", "8da4w"
    report = show(DIGITS / "model.pt2", *flags)
    figures = report["methods"][0]["quantization"]
    assert f"{figures['task_figures'][0]['value']:.4f}" in browser.texts(".card b")
    browser.click(".tabs button", "Worst samples")
    assert browser.texts(".row > :first-child")[-2:] == [sample["name"] for sample in figures["worst_samples"]]
    browser.click(".tabs button", "Schemes")
    assert browser.texts(".row > :first-child")[-2:] == ["int8", "8da4w"]


def test_the_verification_and_the_profile_are_shown(browser, show, lookup):
    [method] = show(lookup, "--verify", "--profile")["methods"]
    assert method["verification"]["passed"] and "Passed" in browser.texts(".card b")
    assert "Time" in browser.texts(".head button")
    browser.click(".tabs button", "Verification")
    assert browser.texts(".body .passed") == ["passed"] * len(method["verification"]["calls"])
    browser.click(".tabs button", "Profile")
    steps = method["profile"]["steps"]
    assert sorted(browser.texts(NAMES)) == sorted(step["module"] or "(top level)" for step in steps)
    assert {"table", "body.0", "body.2"} <= set(browser.texts(NAMES))
    browser.click(NAMES, "table")
    assert method["fallbacks"][0]["source"] in browser.texts(".facts dd")


def test_inputs_and_outputs_are_listed_as_text(browser, show, tmp_path):
    name = "</script><img src=x>"
    show(export_to(tmp_path / "m.pt2", lambda x: {name: x.argmax(1)}, torch.ones(2, 3)))
    browser.click(".tabs button", "Inputs and outputs")
    assert browser.texts(".body .row > *") == [
        *["input", "inputs_0", "f32", "[2,3]", "row-major", "-", "-"],
        *["output", name, "i64", "[2]", "row-major", "-", "-"],
    ]
    assert browser.texts("img") == []


def test_each_method_has_its_view(browser, show, lookup):
    show(f"first={lookup}", f"second={DIGITS / 'model.pt2'}")
    assert browser.texts("option") == ["first", "second"]
    assert "table" in browser.texts(".name b")
    browser.evaluate("{ const list = document.querySelector('select'); list.selectedIndex = 1; list.onchange() }")
    assert "conv" in browser.texts(".name .dim")


@pytest.mark.parametrize("name", ["</script><img src=x onerror=alert(1)>", "<!--<script>{data}&amp\\", "__proto__"])
def test_names_are_only_ever_text(browser, show, tmp_path, name):
    net = nn.Sequential()
    net.add_module("stand_in", nn.Embedding(3, 2))
    plain, model = export_to(tmp_path / "plain.pt2", net, torch.tensor([1])), tmp_path / "m.pt2"
    # PyTorch puts module names into Python code, so it cannot export every one.
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(model, "w") as copy:
        for entry in source.namelist():
            data = source.read(entry)
            if entry.endswith(".json"):
                data = data.replace(b",stand_in,", f",{json.dumps(name)[1:-1]},".encode())
            copy.writestr(entry, data)
    show(model)
    for tab in ("Model", "Fallbacks", "File size"):
        browser.click(".tabs button", tab)
        browser.click(".row b", name)
        assert name in browser.texts(".facts dd")
    browser.click(".plot")
    assert browser.texts(".tip b") == [name]
    assert browser.texts("img") == []


def test_only_the_rows_in_view_are_drawn(browser, show, tmp_path):
    net = nn.Sequential(*[nn.Tanh() for _ in range(400)])
    show(export_to(tmp_path / "m.pt2", net, torch.ones(2)))
    assert 10 < len(browser.texts(NAMES)) < 100
    browser.click(".plot", across=0.999)
    assert browser.texts(".body [aria-selected=true] b") == ["399"]
    assert 10 < len(browser.texts(NAMES)) < 100


def test_the_theme_follows_the_system_until_it_is_switched(browser, show, lookup, tmp_path):
    show(lookup)
    colour = "getComputedStyle(document.body).backgroundColor"
    light = browser.evaluate(colour)
    browser.open(tmp_path / "report.html", scheme="dark")
    assert browser.evaluate(colour) != light
    browser.click("header button")
    assert browser.evaluate(colour) == light


def test_a_program_with_no_ops(browser, show, tmp_path):
    show(export_to(tmp_path / "m.pt2", lambda x: x, torch.ones(2)))
    assert "0 ops" in browser.texts(".card b")
