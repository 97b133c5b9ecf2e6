#!/usr/bin/env bash
# Prints the licence notices of everything that is linked into a release built on this machine.
set -euo pipefail

boost=$(dpkg-query -S /usr/include/boost/asio.hpp | cut -d: -f1)
packages=(libssh-dev libc6-dev libssl-dev zlib1g-dev libzstd-dev libstdc++6 "$boost" libcli11-dev
  libfmt-dev libtomlplusplus-dev nlohmann-json3-dev libpmix-dev libhwloc-dev libevent-dev)

cat <<'END'
trun is under the Apache License 2.0; see LICENSE. Its binary and libraries contain parts of the
works below, built from unmodified sources, whose notices follow. Each line names a Debian source
package, and `apt-get source NAME=VERSION` gets its code.

END
dpkg-query -W -f='  ${source:Package}=${source:Version}\n' "${packages[@]}"
cat <<'END'

Relinking
---------
libssh and glibc are under the GNU Lesser General Public License 2.1, and are linked statically.
You may replace either with a version of your own. trun's complete source comes with each release,
as trun-VERSION-source.tar.gz. Unpack it on Debian 12 or later, and run:

  packaging/setup.sh
  cmake --preset release -DLIBSSH_ARCHIVE=/your/libssh.a -DGLIBC_FOLDER=/your/glibc/lib
  cmake --build --preset release

Leave out either -D to keep that library. The result is build/release/trun.
END

print_file() { printf '\n\n======== %s ========\n\n' "$1" && cat "$2"; }
for package in "${packages[@]}"; do print_file "$package" "/usr/share/doc/$package/copyright"; done
for licence in LGPL-2.1 GPL-2 GPL-3; do print_file "$licence" "/usr/share/common-licenses/$licence"; done
