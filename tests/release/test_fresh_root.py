"""The README's two commands, on a Debian that has nothing yet: no compiler, Python or CUDA."""

import re
import subprocess

from support.running import ROOT

# The test hosts' namespaces need a real root, which chroot would not give them. The root gets this
# machine's way to the package mirrors, and the caches of the compiler and of clang-tidy.
# Debian's installer lists the security archive, which has clang-tidy 22, but debootstrap does not.
IN_FRESH_ROOT = """
debootstrap --variant=minbase --include=ca-certificates bookworm "$1" >/dev/null
mount --bind "$1" "$1"
cd "$1"
cp /etc/resolv.conf /etc/hosts etc
sed -i 'p; s/ bookworm /-security bookworm-security /' etc/apt/sources.list
cp /etc/ssl/certs/ca-certificates.crt etc/mirror-certificates.crt
printf '#!/bin/sh\\nexit 101\\n' >usr/sbin/policy-rc.d && chmod +x usr/sbin/policy-rc.d
mkdir -p old root/.cache/ccache ".$2/build/release"
cp -r "$2/build/release/tidy" ".$2/build/release" || true
tar -xzf "$2"/build/dist/*-source.tar.gz -C ".$2" --strip-components=1
mount --bind "$(ccache --get-config cache_dir)" root/.cache/ccache
mount --rbind /dev dev && mount --rbind /sys sys && mount -t proc proc proc
pivot_root . old
cd "$2"
umount -l /old
exec env -i HOME=/root PATH=/usr/sbin:/usr/bin CI=true PIP_CERT=/etc/mirror-certificates.crt \\
    sh -exc "$3"
"""


def test_the_readmes_two_commands(tmp_path):
    commands = re.findall(r"^(?:packaging|tests)/\w+\.sh", (ROOT / "README.md").read_text(), re.M)
    assert commands == ["packaging/quickstart.sh", "tests/run.sh"]
    log = ROOT / "build/fresh-root.log"
    unshare = ["unshare", "--mount", "--pid", "--fork", "--kill-child"]
    script = ["sh", "-ec", IN_FRESH_ROOT, "sh", tmp_path / "root", ROOT, "\n".join(commands)]
    with log.open("w") as output:
        status = subprocess.call([*unshare, *script], stdout=output, stderr=subprocess.STDOUT)
    subprocess.run(["rm", "-rf", "--one-file-system", tmp_path / "root"], check=True)
    text = log.read_text(errors="replace")
    assert status == 0, text[-10000:]
    assert "Building without the NCCL back end" in text and "hello from rank 3 of 4" in text
    assert re.search(r"^\d+ passed", text, re.M)
