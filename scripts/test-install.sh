#!/usr/bin/env bash
# test-install.sh WHEEL|URL: installs ptec into a clean environment outside the checkout, and uses it there.
set -euo pipefail
package=$1 scripts=$(realpath "$(dirname "$0")")
fail() { echo "$package: $*" >&2 && exit 1; }

[[ -f $package ]] && package=$(realpath "$package")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH LD_LIBRARY_PATH
python3 -m venv env
env/bin/pip install --quiet --no-compile "$package"
installed=$(env/bin/pip freeze | grep -oE '^[a-z]+' | xargs)
[[ $installed == "numpy ptec" ]] || fail "it installs $installed"
env/bin/python "$scripts/try_installed.py"

if [[ -f $package ]]; then
  (($(stat -c %s "$package") < 12000000)) || fail "it is 12 MB or more"
  "${PTEC_CACHE:?}/packaging/bin/auditwheel" show "$package" | xargs -0 | tr '\n' ' ' | tee audit.txt && echo
  grep -qE 'following platform tag: +"manylinux_2_(1.|2[0-8])_x86_64"' audit.txt || fail "it needs a newer glibc"
  # The last folder is for zlib, which manylinux takes from the system.
  glibc=$PTEC_CACHE/hosts/gcc/x86_64-conda-linux-gnu/sysroot
  "$glibc/lib64/ld-2.28.so" --inhibit-cache --library-path "$glibc/lib64:$glibc/usr/lib64:$PTEC_CACHE/hosts/manylinux/usr/lib" \
    env/lib/python*/site-packages/ptec.libs/ptec compile "$scripts/../examples/digits/model.pt2" -o old-glibc.pte
fi
echo "$package works"
