"""Includes under src/ point one way only."""

import posixpath
import re
from pathlib import Path

import pytest

SRC = Path(__file__).resolve().parents[1] / "src"

# Each layer may include these, and whatever they may include.
BELOW = {
    "base": [],
    "kernels": [],  # But for the one header that wrong_includes() names.
    "ir": ["base"],
    "formats": ["base"],
    "ops": ["ir"],
    "import": ["ops", "formats"],
    "models": ["ops", "formats"],
    "passes": ["ops"],
    "engine": ["passes", "kernels"],
    "delegate": ["engine", "formats"],
    "quant": ["engine"],
    "report": ["ir"],
    "backends": ["quant", "formats", "report"],
    # Each registers itself, so that no other folder includes its headers.
    "backends/portable": ["backends"],
    "backends/xnnpack": ["backends"],
    "backends/qnn": ["backends"],
    "backends/ptec": ["backends", "delegate"],
    "runtime": ["import", "models", "backends"],
    "verify": ["runtime"],
    "compiler": ["verify"],
    "api": ["compiler"],
}
# These may include nothing further.
SHELLS = {"cli": {"api", "base"}, "python": {"api", "base"}, "launcher": {"base"}}


def layer_of(path):
    folders = path.split("/")[:-1]
    return "/".join(folders[: 2 if folders[:1] == ["backends"] else 1])


def allowed(layer):
    return {layer} | (SHELLS.get(layer) or set().union(*map(allowed, BELOW[layer])))


def wrong_includes(src):
    files = sorted(path.relative_to(src).as_posix() for path in src.rglob("*") if path.suffix in (".h", ".cpp", ".inc"))
    for file in files:
        if (layer := layer_of(file)) not in BELOW | SHELLS:
            yield f"{file} is in no known layer"
            continue
        for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', (src / file).read_text(), re.MULTILINE):
            beside = posixpath.normpath(posixpath.join(posixpath.dirname(file), name))
            target = beside if beside in files else posixpath.normpath(name)
            if (layer, target) == ("kernels", "base/os/arm_features.h"):
                continue
            if target in files and layer_of(target) not in allowed(layer):
                yield f"{file} includes {target}"


def test_includes_point_down():
    assert (SRC / "base").is_dir()
    assert list(wrong_includes(SRC)) == []


@pytest.mark.parametrize(
    ("file", "include", "right"),
    [
        ("passes/a.cpp", "base/b.h", True),
        ("backends/xnnpack/a.cpp", "backends/b.h", True),
        ("compiler/a.cpp", "backends/registry.h", True),
        ("compiler/a.cpp", "backends/qnn/b.h", False),
        ("runtime/a.cpp", "compiler/b.h", False),
        ("ir/a.cpp", "ops/b.h", False),
        ("formats/a.cpp", "../ir/b.h", False),
        ("kernels/a.cpp", "base/b.h", False),
        ("backends/a.cpp", "backends/xnnpack/b.h", False),
        ("backends/xnnpack/a.cpp", "backends/portable/b.h", False),
        ("cli/a.cpp", "ir/b.h", False),
        ("misc/a.cpp", "base/b.h", False),
    ],
)
def test_the_rule_itself(tmp_path, file, include, right):
    for name, text in [(file, f'#include "{include}"\n'), (include.removeprefix("../"), "")]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert len(list(wrong_includes(tmp_path))) == (0 if right else 1)


def test_only_the_files_for_each_system_know_of_systems():
    header = r"<(?:sys/\w+|unistd|fcntl|dlfcn|windows|pthread|signal|spawn|poll|sched)\.h>"
    system = re.compile(rf"{header}|\b(?:_WIN32|__APPLE__|__linux__|__MINGW32__|__GLIBC__)\b")
    outside = [path for path in SRC.rglob("*.[hci]*") if SRC / "base" / "os" not in path.parents]
    assert len(outside) > 100
    assert [path for path in outside if system.search(path.read_text())] == []


def test_only_base_makes_standard_paths():
    """On Windows, their conversions from text lose letters."""
    outside = [path for path in SRC.rglob("*.[hci]*") if SRC / "base" not in path.parents]
    assert [path for path in outside if re.search(r"std::filesystem|fstream|fopen", path.read_text())] == []


def test_no_code_outside_a_backend_compares_its_name():
    names = '"(?:xnnpack|qnn|portable|XnnpackBackend|QnnBackend|PtecBackend)"'
    comparison = re.compile(rf"[=!]= {names}|{names} [=!]=|(?:starts_with|contains|find)\({names}")
    outside = [
        path for path in SRC.rglob("*") if not layer_of(path.relative_to(SRC).as_posix()).startswith("backends/")
    ]
    assert [path for path in outside if path.suffix in (".h", ".cpp") and comparison.search(path.read_text())] == []
