#!/usr/bin/env bash
# install-qemu.sh FOLDER: puts conda-forge's qemu there, and says so first. Debian 12's has no recent Arm cores.
set -euo pipefail
folder=$1

mkdir -p "$(dirname "$folder")"
exec 9>"$folder.lock"
flock 9
[[ -x $folder/bin/qemu-execve-aarch64 ]] && exit 0

"$(dirname "$0")/install-packages.sh" libglib2.0-0
# Its dependencies include a whole aarch64 sysroot. It runs as well on the system's glib and zlib.
"$(dirname "$0")/install-conda.sh" "$folder" --no-deps qemu-execve-aarch64=10.2.2 libcapstone=5.0.7
