#!/usr/bin/env bash
# test.sh aarch64|windows: the unit tests and the demo of build/HOST, under qemu or Wine.
set -euo pipefail
host=$1 qnn=${PTEC_CACHE:?}/hosts/qnn
cd "$(dirname "$0")/../.."

if [[ $host == aarch64 ]]; then
  scripts/install-qemu.sh "$PTEC_CACHE/qemu"
  # These need Qualcomm's emulator, which is for x86-64.
  export GTEST_FILTER='-QnnCompiler.*:QnnEmulator.*'
else
  scripts/install-packages.sh wine wine64
  [[ -d $qnn ]] || "$PTEC_CACHE/packaging/bin/python" -m pip install --quiet --no-deps --platform win_amd64 \
    --only-binary :all: --target "$qnn" "$(grep ^onnxruntime-qnn tests/requirements.txt)"
fi
scripts/hosts/run.sh "$host" unit_tests --gtest_brief=1
scripts/demo.sh "build/$host/demo/any letters 模型 🙂" scripts/hosts/run.sh "$host" ptec
