#!/usr/bin/env bash
# install-runtime.sh FOLDER RELEASE x86_64|aarch64|python: puts a stock ExecuTorch runtime in FOLDER, and says so first.
# For an architecture, that is the wheel's C++ libraries and FOLDER/runner. For python, it is a virtual environment.
set -euo pipefail
folder=$1 release=$2 kind=$3
scripts=$(cd "$(dirname "$0")" && pwd)
source=$scripts/../tests/stock/runner.cpp
python=${PYTHON:-python3}

# Clones and test processes share the folder, so they take turns.
mkdir -p "$folder"
cd "$folder"
exec 9>.lock
flock 9

install_environment() {
  [[ -f .installed ]] && return
  # A wheel's bindings load only beside the PyTorch that it was built with: 2.9 for 1.0, and one later for each release.
  local minor=${release#1.}
  local torch=2.$((9 + ${minor%.*}))
  echo "Installing ExecuTorch $release and PyTorch $torch in $folder (up to 7 GB, shared between releases)" >&2
  "$python" -m uv venv --quiet --allow-existing --python "$python" .
  "$python" -m uv pip install --quiet --python bin/python "executorch==$release" "torch==$torch.*"
  touch .installed
}

install_libraries() {
  [[ -f .installed ]] && return
  echo "Downloading ExecuTorch $release for $kind into $folder" >&2
  "$python" -m pip download --quiet --no-deps --only-binary=:all: --platform "manylinux_2_28_$kind" \
    --python-version 3.11 "executorch==$release"
  unzip -qo executorch-*.whl 'executorch/lib/*' 'executorch/include/*'
  rm executorch-*.whl
  touch .installed
}

build_runner() {
  cmp -s "$source" runner.cpp && return
  local libraries=(-lexecutorch{,_threadpool,_backend_xnnpack,_kernels_optimized,_kernels_quantized})
  [[ $kind == x86_64 ]] && libraries+=(-lexecutorch_backend_qnn)
  # Backends and kernels register themselves on loading, so nothing refers to them: hence --no-as-needed.
  "$kind-linux-gnu-g++" -std=c++20 -Wall -Wextra -Werror -DC10_USING_CUSTOM_GENERATED_MACROS \
    -isystem executorch/include -isystem executorch/include/executorch/runtime/core/portable_type/c10 "$source" \
    -o runner.new -Lexecutorch/lib -Wl,-rpath,"\$ORIGIN/executorch/lib",--no-as-needed "${libraries[@]}"
  mv runner.new runner
  cp "$source" runner.cpp
}

if [[ $kind == python ]]; then
  install_environment
else
  packages=(unzip g++)
  [[ $kind == aarch64 ]] && packages+=(g++-aarch64-linux-gnu qemu-user)
  "$scripts/install-packages.sh" "${packages[@]}"
  install_libraries
  build_runner
fi
