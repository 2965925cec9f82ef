#!/usr/bin/env bash
# install-conda.sh FOLDER [OPTION...] PACKAGE...: puts conda-forge's packages there, and says so first.
set -euo pipefail
folder=$1
shift

if ! command -v micromamba >/dev/null; then
  echo "This needs packages from conda-forge: $*. Install micromamba, and they will be fetched." >&2
  exit 1
fi
echo "Installing from conda-forge in $folder: $*" >&2
micromamba create --quiet --yes --prefix "$folder" --channel conda-forge "$@" ||
  { echo "micromamba could not install them." >&2 && exit 1; }
