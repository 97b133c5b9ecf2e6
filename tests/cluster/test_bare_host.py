"""A host with nothing but BusyBox: no account, home, libc, Python or /dev/shm."""

import shutil
import subprocess

import pytest
from support.running import SANITIZED

ENTER = """#!/bin/sh
exec unshare --mount sh -ec '{mount}; exec env -i {chroot} --userspec={user} {root} /bin/sh'
"""


@pytest.fixture
def bare_host(local, make_lab, tmp_path):  # The lab's fixture skips the test without root.
    """Gives the options that reach the host as a numbered user."""
    if SANITIZED:
        pytest.skip("a sanitizer build is dynamic")
    busybox = shutil.which("busybox")
    if not busybox or subprocess.run(["ldd", busybox], capture_output=True).returncode == 0:
        pytest.skip("needs busybox-static")
    root = tmp_path / "root"
    for name, mode in {"": 0o755, "bin": 0o755, "dev": 0o755, "proc": 0o755, "tmp": 0o1777}.items():
        (root / name).mkdir()
        (root / name).chmod(mode)
    shutil.copy(busybox, root / "bin")
    chroot = shutil.which("chroot", path="/usr/sbin:/usr/bin")
    subprocess.run([chroot, root, "/bin/busybox", "--install", "-s", "/bin"], check=True)
    (root / "dev/null").touch()

    def options(user=0, proc=True):
        mount = f"mount --bind /dev/null {root}/dev/null"
        mount += f"; mount -t proc proc {root}/proc" if proc else ""
        script = ENTER.format(mount=mount, chroot=chroot, user=f"{user}:{user}", root=root)
        return "-H", "box", "--via-exec", f"{local.write('enter', script)} {{host}}"

    local.write("job", "#!/bin/sh\ntrun barrier && echo $RANK\n")
    return options


def test_a_job_a_benchmark_and_a_check_run(local, bare_host):
    assert local.run(*bare_host(), "-n2", "--prefix=", "./job").lines == ["0", "1"]
    bench = local.run("bench", "allreduce", *bare_host(4242), "-n2", "-e8", "--json")
    assert bench.json()["results"][0]["wrong"] == 0
    text = local.run("check", *bare_host(4242)).out
    assert "logged in as user 4242" in text and "home has only 0 bytes" not in text


def test_what_cannot_be_done_without_is_named(local, bare_host):
    assert "no home folder" in local.run(*bare_host(4242), "./job", status=125).err
    assert "needs /proc" in local.run(*bare_host(proc=False), "true", status=125).err
