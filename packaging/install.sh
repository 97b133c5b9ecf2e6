#!/bin/sh
# Installs a release of trun, after checking it against the release's SHA256SUMS.
#
#   sh install.sh [--prefix DIR] [FOLDER | URL]
#
# The release is by default in this script's folder. DIR is ~/.local, or /usr/local for root.
set -eu

fail() {
  echo "install.sh: $*" >&2
  exit 1
}

usage="usage: sh install.sh [--prefix DIR] [FOLDER | URL]"
release=$(dirname "$0")
if [ "$(id -u)" = 0 ]; then prefix=/usr/local; else prefix=$HOME/.local; fi
while [ $# -gt 0 ]; do
  case $1 in
    --prefix) prefix=${2-}; [ $# -lt 2 ] || shift ;;
    --prefix=*) prefix=${1#*=} ;;
    -h | --help) echo "$usage"; exit 0 ;;
    -*) fail "unknown option $1; $usage" ;;
    *) release=$1 ;;
  esac
  shift
done
case $prefix in
  '') fail "--prefix needs a folder" ;;
  /*) ;;
  *) prefix=$PWD/$prefix ;;
esac

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM

fetch() {
  case $release in
    *://*)
      if command -v curl >/dev/null; then
        curl -fsSL -o "$work/$1" "$release/$1"
      else
        wget -q -O "$work/$1" "$release/$1"
      fi ;;
    *) cp -- "$release/$1" "$work/$1" 2>/dev/null ;;
  esac || fail "cannot get $release/$1; name the folder or URL that holds the release"
}

fetch SHA256SUMS
platform=$(uname -s | tr L l)-$(uname -m)
line=$(grep -E "^[0-9a-f]{64}  trun-[0-9.]+-$platform\.tar\.gz\$" "$work/SHA256SUMS" | head -n 1)
[ -n "$line" ] || fail "this release has nothing for $platform; build trun from its source"
archive=${line##* }
fetch "$archive"
[ "$(cd "$work" && sha256sum "$archive")" = "$line" ] ||
  fail "$archive does not match its checksum, so nothing was installed; download it again"

tar -xzof "$work/$archive" -C "$work"
cd "$work/${archive%.tar.gz}"
bin/trun --version >/dev/null 2>&1 || [ ! -x bin/trun ] || fail "$archive does not run here"
find . -type d | while read -r folder; do
  mkdir -p "$prefix/$folder" 2>/dev/null || fail "cannot write to $prefix; use sudo, or --prefix DIR"
done
# A rename leaves the old files whole for the jobs that are running them.
find . ! -type d | while read -r file; do
  cp -P "$file" "$prefix/$file.new" 2>/dev/null ||
    fail "cannot write to $prefix; use sudo, or --prefix DIR"
  mv -f "$prefix/$file.new" "$prefix/$file"
done

echo "Installed $("$prefix/bin/trun" --version) in $prefix. Try: trun -n 4 hostname"
case :$PATH: in
  *:"$prefix/bin":*) ;;
  *) echo "First add $prefix/bin to your PATH." ;;
esac
