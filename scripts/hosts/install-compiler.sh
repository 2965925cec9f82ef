#!/usr/bin/env bash
# install-compiler.sh HOST: gets the compiler that cmake/hosts/HOST.cmake names, and says so first.
set -euo pipefail
host=$1 scripts=$(dirname "$0")/.. hosts=${PTEC_CACHE:?}/hosts

case $host in
  manylinux)
    [[ -x $hosts/gcc/bin/x86_64-conda-linux-gnu-g++ ]] ||
      "$scripts/install-conda.sh" "$hosts/gcc" gxx_impl_linux-64=13 sysroot_linux-64=2.28
    ;;
  aarch64) "$scripts/install-packages.sh" g++-aarch64-linux-gnu ;;
  windows) "$scripts/install-packages.sh" g++-mingw-w64-x86-64-posix ;;
  macos)
    [[ -x $hosts/zig/ranlib ]] && exit 0
    echo "Installing Zig's C++ compiler from PyPI in $hosts/zig" >&2
    "$scripts/install-packages.sh" python3-venv
    python3 -m venv "$hosts/zig"
    "$hosts/zig/bin/pip" install --quiet ziglang==0.14.1
    zig=$(echo "$hosts"/zig/lib/python3*/site-packages/ziglang/zig)
    # CMake wants a program for each tool. macOS 14 is the first whose C++ library has std::pmr.
    for tool in 'cc -target aarch64-macos.14.0' 'c++ -target aarch64-macos.14.0' ar ranlib; do
      printf '#!/bin/sh\nexec "%s" %s "$@"\n' "$zig" "$tool" >"$hosts/zig/${tool%% *}"
      chmod +x "$hosts/zig/${tool%% *}"
    done
    ;;
  *) echo "There is no host called $host." >&2 && exit 2 ;;
esac
