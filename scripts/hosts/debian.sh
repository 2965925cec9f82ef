#!/usr/bin/env bash
# debian.sh FOLDER arm64|source PACKAGE...: unpacks Debian's packages for Arm, with all that they need, or the sources
# of packages, into a folder. It keeps lists of its own, so the system's apt is left as it is.
set -euo pipefail
folder=$1 kind=$2
shift 2

# shellcheck source=/dev/null
release=$(. /etc/os-release && echo "$VERSION_CODENAME")
# shellcheck disable=SC2016 # The field is apt's.
find_mirror() { apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' "Codename: $release" | sed -n 1p; }
mirror=$(find_mirror)
if [[ -z $mirror ]]; then
  echo "The libraries for other hosts come from Debian, and apt lists no mirror of it. Run apt-get update." >&2
  exit 1
fi

state=$(mktemp -d)
trap 'rm -rf "$state"' EXIT
mkdir -p "$state"/{lists/partial,archives/partial,none} "$folder"
touch "$state/status"
[[ $kind == source ]] && entry=deb-src || entry=deb
echo "$entry $mirror $release main" >"$state/sources.list"
apt=(apt-get -qq -o Dir::State="$state" -o Dir::State::status="$state/status" -o Dir::Cache="$state"
  -o Dir::Etc::SourceList="$state/sources.list" -o Dir::Etc::SourceParts="$state/none" -o APT::Sandbox::User="$(id -un)"
  -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Acquire::Languages=none -o Debug::NoLocking=true)

echo "Unpacking Debian's $kind packages in $folder: $*" >&2
"${apt[@]}" update
if [[ $kind == source ]]; then
  for package in "$@"; do
    (cd "$state" && "${apt[@]}" source --download-only "$package")
    rm -rf "${folder:?}/$package"
    dpkg-source --no-check --no-copy -q -x "$state/$package"_*.dsc "$folder/$package"
  done
else
  "${apt[@]}" install -y --download-only --no-install-recommends "$@"
  for archive in "$state"/archives/*.deb; do dpkg-deb -x "$archive" "$folder"; done
  # Links such as libm.so lead to absolute paths, which would be this machine's.
  find "$folder" -type l -lname '/*' -print0 | while read -r -d '' link; do
    ln -sfnr "$folder$(readlink "$link")" "$link"
  done
fi
