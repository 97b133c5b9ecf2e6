#!/usr/bin/env bash
# Builds a release of the last commit in build/dist, and then proves each way to install it.
#
#   packaging/release.sh [PYTEST_ARG...]    the proofs need root
#   packaging/release.sh --no-proofs
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=packaging/tools.sh
source packaging/tools.sh
umask 022
export CXX=${CXX:-c++} # pip would call it by another name, and miss the compiler's cache.

glibc=2.28
binary_bytes_max=16000000
cpu=$(uname -m)
dist=$PWD/build/dist
portable=$PWD/build/portable
tree=$PWD/build/tree
python=$TRUN_TOOLS/python/bin/python

fail() {
  echo "release.sh: $*" >&2
  exit 1
}

# The two files that hosts load with their own glibc need a compiler for an old one.
build_portable_files() {
  local tools=$TRUN_TOOLS/portable/bin/$cpu-conda-linux-gnu file needed
  mkdir -p "$portable/include"
  # The rest of /usr/include is for this glibc.
  ln -sfn /usr/include/{fmt,zlib.h,zconf.h,zstd.h,zstd_errors.h} "$portable/include"
  cmake --preset release -B "$portable" --log-level=WARNING -DTRUN_WORKER_ONLY=ON \
    -DCMAKE_CXX_COMPILER="$tools-g++" -Dfolder_of_fmt_core_h="$portable/include" \
    -DLIBZ_ARCHIVE="$("$CXX" -print-file-name=libz.a)" \
    -DLIBZSTD_ARCHIVE="$("$CXX" -print-file-name=libzstd.a)"
  cmake --build "$portable" --parallel "$(nproc)"
  grep -aq ncclAllReduce "$portable/lib/libtrun.so.1" || fail "the NCCL back end was not built"
  for file in "$portable/lib/libtrun.so.1" "$portable/worker/trun-bench-nccl"; do
    patchelf --remove-rpath "$file"
    needed=$(objdump -T "$file" | grep -o 'GLIBC_[0-9.]*' | cut -d_ -f2 | sort -V | tail -n 1)
    echo "${file##*/} needs glibc $needed"
    printf '%s\n' "$needed" "$glibc" | sort -CV || fail "that is newer than $glibc"
    if objdump -p "$file" | grep -E 'NEEDED' | grep -Ev ' (lib(c|m|dl|rt|pthread|trun)\.so|ld-linux)'; then
      fail "${file##*/} needs more than glibc"
    fi
  done
}

# The wheel's binary goes into the other packages too, so that all three hold the same bytes.
build_wheel() {
  local unpacked=build/wheel-unpacked
  rm -rf "$unpacked"
  "$python" -m pip wheel -q --no-deps -w "$unpacked" \
    --config-settings=cmake.define.TRUN_WORKER_BUILD="$portable" .
  "$python" -m wheel unpack -d "$unpacked" "$unpacked"/*.whl >/dev/null
  install -D "$unpacked"/*/*.data/scripts/trun "$tree/bin/trun"
  (($(stat -c %s "$tree/bin/trun") < binary_bytes_max)) || fail "the binary is 16 MB or more"
  version=$("$tree/bin/trun" --version | cut -d' ' -f2)
  PYTHONPATH=packaging "$python" -B -m manual "$tree/bin/trun" "$tree/share"

  unpacked=$unpacked/trun-$version
  packaging/notices.sh >"$unpacked/trun-$version.dist-info/licenses/NOTICES"
  mkdir "$unpacked/trun-$version.data/data"
  cp -r "$tree/share" "$unpacked/trun-$version.data/data"
  sed -i "s/^Tag: .*/Tag: py3-none-manylinux_${glibc/./_}_$cpu/" "$unpacked"/*.dist-info/WHEEL
  "$python" -m wheel pack -d "$dist" "$unpacked" >/dev/null
}

build_tarballs() {
  local documents=$tree/share/doc/trun name=trun-$version-linux-$cpu
  cmake --install "$portable" --prefix "$tree" >/dev/null
  mkdir -p "$documents"
  cp -r LICENSE README.md CONTRIBUTING.md docs "$documents"
  packaging/notices.sh >"$documents/NOTICES"
  tar -C "$tree" --owner=0 --group=0 --sort=name --transform "s,^\.,$name,S" -czf "$dist/$name.tar.gz" .
  git archive --prefix="trun-$version/" -o "$dist/trun-$version-source.tar.gz" HEAD
}

build_deb() {
  local root=build/deb
  rm -rf "$root"
  mkdir -p "$root/DEBIAN"
  cp -a "$tree" "$root/usr"
  mv "$root/usr/share/zsh/site-functions" "$root/usr/share/zsh/vendor-completions"
  gzip -9n "$root/usr/share/man/man1/trun.1"
  cat LICENSE "$tree/share/doc/trun/NOTICES" >"$root/usr/share/doc/trun/copyright"
  rm "$root/usr/share/doc/trun/"{LICENSE,NOTICES}
  echo 'activate-noawait ldconfig' >"$root/DEBIAN/triggers"
  cat >"$root/DEBIAN/control" <<END
Package: trun
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The trun project
Installed-Size: $(du -sk "$root/usr" | cut -f1)
Depends: libc6 (>= $glibc)
Suggests: openssh-client
Section: science
Priority: optional
Description: distributed training on machines that you can SSH into
 The launcher, which needs nothing installed on the other hosts, and the
 worker library with its headers.
END
  dpkg-deb --root-owner-group -Zxz --build "$root" "$dist" >/dev/null
}

git diff --quiet HEAD || fail "commit first, so that the release's source is what was built"
packaging/setup.sh release
rm -rf "$dist" "$tree"
mkdir -p "$dist"
build_portable_files
build_wheel
build_tarballs
build_deb
cp packaging/install.sh "$dist"
(cd "$dist" && sums=$(sha256sum -- *) && echo "$sums" >SHA256SUMS)
ls -l "$dist"

[[ ${1:-} != --no-proofs ]] || exit 0
CI=true TRUN_BUILD=$tree/bin exec "$python" -m pytest -v tests/release "$@"
