#!/usr/bin/env bash
# Installs those of the named Debian packages that are missing, and says so first.
set -euo pipefail

if ! command -v dpkg-query >/dev/null; then
  echo "This is not a Debian system, so nothing is installed. Your equivalents of these are needed: $*" >&2
  exit 0
fi

# Targets that run side by side take turns, as apt-get update does not wait for its lock.
exec 9<"$0"
flock 9

missing=()
for package in "$@"; do
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
((EUID == 0)) || as_root=(sudo)
echo "Installing Debian packages with ${as_root[*]:+sudo }apt-get: ${missing[*]}" >&2
apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
# One unreachable source fails the update, though the packages may well come from another.
"${apt[@]}" update || echo "apt-get update failed; trying with the package lists as they are." >&2
"${apt[@]}" install -y --no-install-recommends "${missing[@]}" 9<&-
