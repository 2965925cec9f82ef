#!/usr/bin/env bash
# install-venv.sh VENV REQUIREMENTS: makes the virtual environment meet the requirements, and says so first.
set -euo pipefail
venv=$1 requirements=$2

# Clones share the environment, so they take turns.
mkdir -p "$venv"
exec 9>"$venv/.lock"
flock 9

# A copy of the requirements, made last, marks a finished installation.
installed=$venv/.installed-${requirements//\//-}
if [[ -x $venv/bin/python ]] && cmp -s "$requirements" "$installed"; then exit 0; fi

echo "Installing into the virtual environment $venv (set CACHE to move it; one with PyTorch takes 6 GB):" >&2
grep '^[a-z]' "$requirements" | xargs echo ' ' >&2
if [[ ! -x $venv/bin/python || ! -x $venv/bin/pip ]]; then
  python3 -c 'import ensurepip' 2>/dev/null || "$(dirname "$0")/install-packages.sh" python3 python3-venv
  python3 -m venv "$venv"
fi
# Most of these modules are never imported, and the rest are compiled on first use.
"$venv/bin/python" -m pip install --quiet --no-compile --requirement "$requirements"
cp "$requirements" "$installed"
