"""Runs every block of code in the README and the docs, and checks the commands and links in their prose.

The blocks of a page run in order, in one scratch folder, where small models stand in for the files that they name.
"""

import ctypes
import functools
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import traceback
from dataclasses import dataclass
from pathlib import Path

import executorch
import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

from harness import PTEC, ROOT, TIMEOUT_S, check, export_to, ptec
from hub_models import tiny_embedder, tiny_timm
from sample_files import photos
from stock import QNN_LIBS
from tiny_speech import clips, tiny_t5, tiny_whisper
from tiny_text import talking_checkpoint
from tiny_vision import seeing_checkpoint

PAGES = [
    path.relative_to(ROOT).as_posix()
    for pattern in ("README.md", "CHANGELOG.md", "docs/**/*.md", "examples/**/*.md")
    for path in sorted(ROOT.glob(pattern))
]
FENCE = re.compile(r"^( *)(`{3,}|~{3,})(.*)\n((?:.*\n)*?)\1\2 *$", re.MULTILINE)
# The blocks that are not code, by how they start. Any other must be in a language that `Page` runs.
NOT_CODE = {
    "docs/architecture.md": (".pt2 ───",),
    "docs/calls.md": ("name        dtype",),
    "docs/ops.md": ("__and__",),
    "docs/qnn.md": ("input     x: u8",),
    "docs/quantization.md": ("quantized as int8",),
    "docs/samples.md": ("pictures: shorter edge",),
}
BUILD = Path(PTEC).absolute().parent
WHEEL = Path(next(iter(executorch.__path__)))


@dataclass
class Block:
    line: int
    language: str
    text: str


def blocks_of(markdown):
    assert not re.search(r"^ *(```|~~~)", FENCE.sub("", markdown), re.MULTILINE), "a fence is not closed"
    assert not re.search(r"\n\n {4,}\S", FENCE.sub("", markdown)), "an indented block needs a fence"
    return [
        Block(markdown.count("\n", 0, m.start()) + 1, m[3].strip(), re.sub(f"(?m)^{m[1]}", "", m[4]))
        for m in FENCE.finditer(markdown)
    ]


def make_rules():
    """The prerequisites of each target."""
    rules = re.findall(r"^([a-z][\w-]*):(?!.*=)(.*)", (ROOT / "Makefile").read_text(), re.MULTILINE)
    return {target: needs.split() for target, needs in rules}


def made_by_ci():
    lines = re.findall(r"^make ([\w -]+)", (ROOT / ".ci/run").read_text(), re.MULTILINE)
    targets = [target for line in lines for target in line.split()]
    for target in targets:
        targets.extend(make_rules()[target])
    return set(targets)


def quoted_from(text, *folders):
    """Whether a source file has these very words."""
    files = (path for folder in folders for path in (ROOT / folder).rglob("*") if path.is_file())
    sources = (path.read_text() for path in files if path.suffix in (".cpp", ".h", ".txt"))
    return any("".join(text.split()) in "".join(source.split()) for source in sources)


class Classifier(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.head = nn.Conv2d(3, 8, 3, stride=2), nn.Linear(8, 10)

    def forward(self, x):
        return self.head(self.stem(x).relu().mean((2, 3)))


class Encoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.head = nn.Embedding(100, 32), nn.Linear(32, 32)

    def forward(self, tokens):
        return self.head(self.embed(tokens))


class Scaled(nn.Module):
    def forward(self, x):
        return torch.ops.mine.scale(x)


def image():
    return torch.randn(1, 3, 32, 32)


@pytest.fixture(scope="module")
def stand_ins(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand_ins")
    export_to(folder / "classifier.pt2", Classifier(), image())
    export_to(folder / "encoder.pt2", Encoder(), torch.ones(1, 8, dtype=torch.long), dynamic_shapes=({1: Dim.AUTO},))
    for name in ("a", "b", "minilm"):
        export_to(folder / f"{name}.pt2", Encoder(), torch.ones(1, 8, dtype=torch.long))
    with torch.library._scoped_library("mine", "FRAGMENT") as library:
        library.define("scale(Tensor x, float k=2.) -> Tensor")
        library.impl("scale", lambda x, k=2.0: x * k, "CompositeExplicitAutograd")
        export_to(folder / "custom.pt2", Scaled(), image())
    (folder / "samples").mkdir()
    for name in ("inputs", "first", "second", "samples/0", "samples/1"):
        np.savez(folder / f"{name}.npz", image().numpy())
    photos(folder / "photos", 8)
    # A folder of this name keeps the hub out of it.
    talking_checkpoint(folder / "HuggingFaceTB/SmolLM2-135M-Instruct", max_position_embeddings=2048)
    seeing_checkpoint(folder / "HuggingFaceTB/SmolVLM-256M-Instruct")
    tiny_embedder(folder / "sentence-transformers/all-MiniLM-L6-v2")
    tiny_timm(folder / "timm/resnet18.a1_in1k")
    (folder / "sentences.txt").write_text("The first.\nAnother one.\nAnd a third.\nThe last of them.\n")
    tiny_whisper(folder / "openai/whisper-tiny")
    tiny_t5(folder / "google-t5/t5-small")
    shutil.copy(clips(folder / "clips", 4) / "0.wav", folder / "talk.wav")
    for name in ("book", "other"):
        (folder / f"{name}.txt").write_text(f"A few words from the {name}. " * 4)
    shutil.copytree(ROOT / "examples", folder / "examples")
    (folder / "sdk/lib").mkdir(parents=True)
    (folder / "sdk/lib/x86_64-linux-clang").symlink_to(QNN_LIBS)
    return folder


class Page:
    """Runs blocks in the current folder and process. Each language is a method."""

    def __init__(self):
        samples = [(image(),) for _ in range(4)]
        # What the pages leave to the reader.
        self.names = {"torch": torch, "model": Classifier().eval(), "example_inputs": samples[0], "samples": samples}
        self.kind = None

    def run(self, block):
        kind = "custom" if "mine::" in block.text else "encoder" if "tokens" in block.text else "classifier"
        if kind != self.kind:
            shutil.copy(f"{kind}.pt2", "model.pt2")
            self.kind = kind
        known = block.language in ("sh", "console", "python", "cpp", "cmake")
        assert known, "nothing runs this block: name its language, or list it in NOT_CODE"
        getattr(self, block.language)(block.text)

    def sh(self, text):
        for line in text.replace("\\\n", " ").splitlines():
            match shlex.split(line, comments=True):
                case []:
                    pass
                case ["make", *targets]:
                    assert set(targets) <= made_by_ci(), f"CI does not run {line}"
                case ["pip", "install", "."]:
                    assert "test-install" in make_rules(), f"no target runs {line}"
                case ["pip", "install", *words]:
                    pinned = (ROOT / "tests/requirements.txt").read_text().split()
                    assert set(words) <= {"--no-deps", *pinned}, f"CI does not run {line}"
                case _:
                    subprocess.run(["bash", "-o", "pipefail", "-ec", line], check=True)

    def console(self, text):
        assert text.startswith("$ "), "a console block starts with a command"
        self.sh("\n".join(line[2:] for line in text.splitlines() if line.startswith("$ ")))

    def python(self, text):
        exec(text, self.names)
        if test := re.match(r"def (test_\w+)", text):
            self.names["check"] = check
            self.names[test[1]]()

    def cmake(self, text):
        assert quoted_from(text, "examples"), "no example that is built has these lines"

    def cpp(self, text):
        if "<executorch/" not in text:
            assert quoted_from(text, "src", "examples"), "no source file that is built has these lines"
            return
        headers = [f"-I{WHEEL}/include", f"-I{WHEEL}/include/executorch/runtime/core/portable_type/c10"]
        libraries = [f"-lexecutorch{part}" for part in ("", "_backend_xnnpack", "_kernels_optimized")]
        linking = [f"-L{WHEEL}/lib", f"-Wl,-rpath,{WHEEL}/lib,--no-as-needed", *libraries]
        build = ["c++", "-std=c++17", "-DC10_USING_CUSTOM_GENERATED_MACROS", *headers, "-xc++", "-", *linking]
        subprocess.run(build, input=text, text=True, check=True)
        subprocess.run("./a.out", check=True)


def fault_in(blocks, stand_ins):
    """The output of the first block that fails, if one does. They run in a fork, since they may change anything."""
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryFile() as log:
        shutil.copytree(stand_ins, scratch, symlinks=True, dirs_exist_ok=True)
        if (child := os.fork()) == 0:
            try:
                signal.alarm(TIMEOUT_S)
                for stream in (1, 2):
                    os.dup2(log.fileno(), stream)
                os.environ["PATH"] = f"{BUILD}{os.pathsep}{os.environ['PATH']}"
                os.environ["PTEC_PYTHON"] = sys.executable
                sys.path.insert(0, str(BUILD / "python"))
                # Without it, ExecuTorch would download an SDK.
                os.environ["QNN_SDK_ROOT"] = f"{scratch}/sdk"
                os.chdir(scratch)
                page = Page()
                for block in blocks:
                    log.seek(0)
                    log.truncate()
                    os.write(2, f"line {block.line}:\n{block.text}\n".encode())
                    if "executorch.backends.qualcomm" in block.text:
                        for library in ("libQnnHtp.so", "libQnnSystem.so"):
                            ctypes.CDLL(QNN_LIBS / library)
                    page.run(block)
                os._exit(0)
            except BaseException:
                os.write(2, traceback.format_exc(limit=-3).encode())
            finally:
                os._exit(1)
        if not os.waitpid(child, 0)[1]:
            return None
        log.seek(0)
        return log.read().decode(errors="replace")


@pytest.mark.parametrize("page", PAGES)
def test_every_block_runs(page, stand_ins):
    blocks, shown = blocks_of((ROOT / page).read_text()), NOT_CODE.get(page, ())
    code = [block for block in blocks if not block.text.lstrip().startswith(shown)]
    assert len(blocks) - len(code) == len(shown), "NOT_CODE has one entry for each block that is not code"
    if fault := fault_in(code, stand_ins):
        pytest.fail(f"{page}, {fault}", pytrace=False)


@pytest.mark.parametrize(
    ("language", "text", "fault"),
    [
        ("kotlin", "val x = 1", "nothing runs this block"),
        ("", "ptec ops", "nothing runs this block"),
        ("sh", "ptec socs\nptec compile absent.pt2\nptec socs", "absent.pt2"),
        ("sh", "make fuzz", "CI does not run"),
        ("sh", "pip install onnxruntime-qnn==0.1", "CI does not run"),
        ("console", "$ ptec compile --nonsense\nwrote", "exit status 2"),
        ("python", "model.nonsense()", "AttributeError"),
        ("cpp", "int nowhere_in_the_sources;", "no source file"),
    ],
)
def test_a_block_that_fails_or_that_nothing_runs_is_noticed(language, text, fault, stand_ins):
    blocks = blocks_of(f"1. First:\n\n   ```{language}\n   {text.replace(chr(10), chr(10) + '   ')}\n   ```\n")
    assert fault in fault_in(blocks, stand_ins).split(text, 1)[1]


@functools.cache
def help_for(*command):
    done = ptec(*command, "--help")
    return done.stdout if done.returncode == 0 else ""


@pytest.mark.parametrize("page", PAGES)
def test_the_prose_names_commands_flags_and_files_that_exist(page):
    prose = FENCE.sub("", (ROOT / page).read_text())
    commands = re.findall(r"^  ([a-z]+) ", help_for(), re.MULTILINE)
    for span in re.findall(r"`([^`]+)`", prose):
        if match := re.match(r"make ([\w-]+)", span):
            assert match[1] in make_rules(), span
        elif match := re.match(r"ptec ([a-z]+)|--[a-z]", span):
            assert match[1] in (None, *commands), span
            helps = help_for() + "".join(map(help_for, [match[1]] if match[1] else commands))
            assert set(re.findall(r"--[\w-]+", span)) <= set(re.findall(r"--[\w-]+", helps)), span
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings], anchor
