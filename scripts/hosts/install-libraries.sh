#!/usr/bin/env bash
# install-libraries.sh HOST: fills the folder in which cmake/hosts/HOST.cmake looks for libraries. They are Debian's or
# conda-forge's builds where those suit the host, and are otherwise built from Debian's sources.
set -euo pipefail
host=$1 here=$(realpath "$(dirname "$0")") hosts=${PTEC_CACHE:?}/hosts
root=$hosts/$host prefix=$hosts/$host/usr

"$here/install-compiler.sh" "$host"
cmp -s "$0" "$root/installed" && exit 0
rm -rf "$root"

from_conda() { "$here/../install-conda.sh" "$@"; }

# keep_licence NAME FILE: for the wheel.
keep_licence() { install -D -m 644 "$2" "$root/licences/$1/copyright"; }

keep_conda_licences() {
  for record in "$prefix"/conda-meta/*.json; do
    package=$(python3 -c 'import json, sys; print(json.load(sys.stdin)["extracted_package_dir"])' <"$record")
    [[ -d $package/info/licenses ]] || continue
    keep_licence "$(basename "$package")" <(find "$package/info/licenses" -type f -exec cat {} +)
  done
}

# These have only headers, so this machine's serve any host.
copy_headers() {
  for package in libcli11-dev libflatbuffers-dev libkissfft-dev libxxhash-dev nlohmann-json3-dev; do
    dpkg-query -L "$package" | grep -E '^/usr/(include|lib/cmake|share/cmake)/.*\.' | xargs cp --parents -t "$root"
    keep_licence "${package%-dev}" "/usr/share/doc/$package/copyright"
  done
}

get_source() {
  "$here/../install-packages.sh" dpkg-dev
  [[ -d $hosts/sources/$1 ]] || "$here/debian.sh" "$hosts/sources" source "$1"
  keep_licence "$1" "$hosts/sources/$1/debian/copyright"
}

# from_source PACKAGE [CMAKE OPTION...]
from_source() {
  get_source "$1"
  echo "Building $1 for $host" >&2
  {
    cmake -S "$hosts/sources/$1" -B "$root/build/$1" -G Ninja --toolchain "$here/../../cmake/hosts/$host.cmake" -Wno-dev \
      -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DBUILD_SHARED_LIBS=OFF \
      -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_TESTING=OFF "${@:2}" &&
      cmake --build "$root/build/$1" --target install
  } >"$root/log" 2>&1 || { cat "$root/log" >&2 && exit 1; }
}

# libexif_from_source TRIPLE CC AR RANLIB
libexif_from_source() {
  get_source libexif
  "$here/../install-packages.sh" autoconf automake autopoint gettext libtool pkg-config
  echo "Building libexif for $host" >&2
  mkdir -p "$root/build"
  cp -r "$hosts/sources/libexif" "$root/build"
  (
    cd "$root/build/libexif" && autoreconf --install &&
      ./configure --host "$1" --prefix "$prefix" --disable-shared --disable-nls --disable-docs \
        CC="$2" AR="$3" RANLIB="$4" CFLAGS=-O2 &&
      make -C libexif install
  ) >"$root/log" 2>&1 || { cat "$root/log" >&2 && exit 1; }
}

# conda-forge's builds of these need a newer C++ library than manylinux has, and another than MinGW's.
cxx_libraries_from_source() {
  from_source fmtlib -DFMT_DOC=OFF -DFMT_TEST=OFF
  from_source simdjson
}

# Without FLAC, which would take four more libraries.
sound_libraries_from_source() {
  from_source libsndfile -DENABLE_EXTERNAL_LIBS=OFF -DENABLE_MPEG=OFF -DBUILD_PROGRAMS=OFF -DBUILD_EXAMPLES=OFF
  from_source libsoxr -DWITH_OPENMP=OFF -DWITH_LSR_BINDINGS=OFF -DBUILD_TESTS=OFF
}

case $host in
  manylinux)
    from_conda "$prefix" libdeflate=1.25 libjpeg-turbo=3.1.2 libpng=1.6.55 zlib libexif=0.6.26 libsndfile=1.2.2 \
      soxr=0.1.3
    keep_conda_licences
    copy_headers
    cxx_libraries_from_source
    ;;
  aarch64)
    "$here/debian.sh" "$root" arm64 libstdc++-12-dev libfmt-dev libsimdjson-dev libdeflate-dev libjpeg-dev libpng-dev \
      libexif-dev libsndfile1-dev libsoxr-dev libgmock-dev
    copy_headers
    ;;
  windows)
    from_conda "$root/conda" --platform win-64 --no-deps libdeflate=1.25 libjpeg-turbo=3.1.2 libpng=1.6.55 libzlib zlib
    mv "$root/conda/Library" "$prefix"
    copy_headers
    cxx_libraries_from_source
    sound_libraries_from_source
    libexif_from_source x86_64-w64-mingw32 x86_64-w64-mingw32-{gcc-posix,ar,ranlib}
    from_source googletest
    ;;
  macos)
    # The newer fmt and simdjson are like Homebrew's.
    export CONDA_OVERRIDE_OSX=14.0
    from_conda "$prefix" --platform osx-arm64 --no-deps fmt=12.1.0 simdjson=4.2.4 libdeflate=1.20 libjpeg-turbo=3.0.0 \
      libpng=1.6.43 libzlib zlib
    copy_headers
    sound_libraries_from_source
    libexif_from_source aarch64-apple-darwin "$hosts"/zig/{cc,ar,ranlib}
    ;;
esac
rm -rf "$root/build"
cp "$0" "$root/installed"
