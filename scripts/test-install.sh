#!/usr/bin/env bash
# test-install.sh WHEEL|URL: installs ptec into a clean environment outside the checkout, and uses it there.
set -euo pipefail
package=$1
digits=$(realpath "$(dirname "$0")/../examples/digits")
fail() { echo "$package: $*" >&2 && exit 1; }

if [[ -f $package ]]; then
  package=$(realpath "$package")
  (($(stat -c %s "$package") < 10000000)) || fail "it is 10 MB or more"
fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$digits"/{model.pt2,images.npz,calibration.npz,labels.txt} .
unset PYTHONPATH LD_LIBRARY_PATH
python3 -m venv env
env/bin/pip install --quiet --no-compile "$package"

[[ $(head -c 4 env/bin/ptec) == $'\x7fELF' ]] || fail "the command is a script"
outside=$(ldd env/bin/ptec env/lib/python*/site-packages/ptec/*.so | grep '=>' | grep -vF "$(realpath env)" |
  grep -vE '^\s*lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so' || true)
[[ -z $outside ]] || fail "it needs libraries from the system: $outside"

env/bin/ptec compile model.pt2 -o command.pte
env/bin/ptec run command.pte images.npz
env/bin/python - <<'PYTHON'
from importlib.metadata import distributions, version
from pathlib import Path

import numpy as np
import ptec

assert {each.name for each in distributions()} - {"pip", "setuptools"} == {"numpy", "ptec"}
assert ptec.__version__ == version("ptec")
assert Path(ptec.__file__).with_name("py.typed").exists()
ptec.compile("model.pt2")
assert Path("model.pte").read_bytes() == Path("command.pte").read_bytes()
print(ptec.compile("model.pt2", quantize="int8", calibrate=[np.load("calibration.npz")["arr_0"]], verify=True))
digits = ptec.load("model.pte")(np.load("images.npz")["arr_0"]).argmax(1)
assert (digits == list(map(int, Path("labels.txt").read_text().strip()))).mean() > 0.97
PYTHON
echo "$package works"
