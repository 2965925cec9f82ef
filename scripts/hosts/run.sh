#!/usr/bin/env bash
# run.sh aarch64|windows PROGRAM [ARGUMENT...]: runs a program of build/HOST, under qemu or Wine.
set -euo pipefail
host=$1 hosts=${PTEC_CACHE:?}/hosts
program=$(realpath "$(dirname "$0")/../..")/build/$host/$2

if [[ $host == aarch64 ]]; then
  # Unlike Debian's, this qemu also runs the workers that a program starts.
  export QEMU_EXECVE=$PTEC_CACHE/qemu/bin/qemu-execve-aarch64 QEMU_LD_PREFIX=$hosts/aarch64
  exec "$QEMU_EXECVE" "$program" "${@:3}"
fi
export WINEPREFIX=$hosts/wine WINEPATH=$hosts/windows/usr/bin WINEDEBUG=-all LC_ALL=C.UTF-8
export QNN_SDK_ROOT=$hosts/qnn/onnxruntime_qnn/libs/amd64
exec wine "$program.exe" "${@:3}"
