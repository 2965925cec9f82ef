#!/usr/bin/env bash
# check-base.sh GENERATED: compiles src/base for each other host, and lints the code that this one does not build.
# GENERATED is a build's folder of generated headers.
set -euo pipefail
generated=$(realpath "$1") hosts=${PTEC_CACHE:?}/hosts
cd "$(dirname "$0")/../.."

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Only these headers of this machine's, which serve any host.
ln -s /usr/include/{fmt,xxhash.h} "$scratch"
flags=(-std=c++20 -Isrc -isystem "$generated" -isystem "$scratch")
warnings=(-Wall -Wextra -Werror -Wno-missing-field-initializers -Wno-sign-compare)
windows=(-D_WIN32_WINNT=0x0A00 -DNOMINMAX)

unite() { printf '#include "%s"\n' "${@/#/$PWD/}"; }
unite src/base/*.cpp >"$scratch/base.cpp"
unite src/base/os/{posix,linux}/*.cpp >"$scratch/aarch64.cpp"
unite src/base/os/{posix,macos}/*.cpp >"$scratch/macos.cpp"
unite src/base/os/windows/*.cpp >"$scratch/windows.cpp"
for set in portable neon_dotprod neon_i8mm; do unite "src/kernels/$set.cpp" >"$scratch/$set.cpp"; done

# compile HOST COMPILER...
compile() {
  scripts/hosts/install-compiler.sh "$1"
  for unit in base "$1"; do "${@:2}" "${flags[@]}" "${warnings[@]}" -c "$scratch/$unit.cpp" -o "$scratch/$unit.o"; done
  echo "src/base compiles for $1"
}
compile aarch64 aarch64-linux-gnu-g++
compile windows x86_64-w64-mingw32-g++-posix "${windows[@]}"
compile macos "$hosts/zig/c++" -g0 -Wno-deprecated-declarations

tidy() { clang-tidy-19 --quiet --config-file=.clang-tidy "$scratch/$1.cpp" -- "${flags[@]}" -w "${@:2}"; }
mingw=$(x86_64-w64-mingw32-g++-posix -print-file-name=include)/c++
tidy windows --target=x86_64-w64-mingw32 -isystem "$mingw" -isystem "$mingw/x86_64-w64-mingw32" "${windows[@]}"
zig=$(echo "$hosts"/zig/lib/python3*/site-packages/ziglang/lib)
tidy macos --target=arm64-apple-macos14 -nostdlibinc -isystem "$zig/libcxx/include" \
  -idirafter "$zig/libc/include/any-macos-any" -D_LIBCPP_HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE
for set in portable neon_dotprod neon_i8mm; do tidy $set --target=aarch64-linux-gnu; done
