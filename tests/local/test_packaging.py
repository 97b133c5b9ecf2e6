"""The install script, the man page and the completions, through the programs that read them."""

import contextlib
import functools
import hashlib
import http.server
import platform
import re
import shutil
import subprocess
import sys
import threading

import pytest
from support.running import ROOT, TRUN, wait_until
from support.screen import Screen

INSTALL = ("busybox", "sh", ROOT / "packaging/install.sh")
NAME = f"trun-9.9-linux-{platform.machine()}"


@pytest.fixture
def release(local):
    folder = local.folder / "a release"
    local.write(f"{folder}/{NAME}/bin/trun", "#!/bin/sh\necho trun 9.9\n")
    archive = shutil.make_archive(folder / NAME, "gztar", folder, NAME)
    with open(archive, "rb") as file:
        local.write(
            folder / "SHA256SUMS", f"{hashlib.sha256(file.read()).hexdigest()}  {NAME}.tar.gz\n"
        )
    return folder


def test_the_installer_replaces_a_running_trun(local, release):
    old = shutil.copy(TRUN, local.write("my prefix/bin/trun", ""))
    job = local.spawn(old, "sh", "-c", "echo up; exec sleep 600").wait_for("up")
    said = local.spawn(*INSTALL, "--prefix", "my prefix", release).expect(0).out
    assert "Installed trun 9.9" in said and "my prefix/bin to your PATH" in said
    job.process.terminate()
    job.expect(143)
    assert not list(local.tmp.iterdir())


def test_the_installer_downloads(local, release):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=release)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert "Installed trun 9.9" in local.spawn(*INSTALL, "--prefix=to", url).expect(0).out
        assert "cannot get" in local.spawn(*INSTALL, "--prefix=to", f"{url}/no").expect(1).err
        server.shutdown()


def test_the_installer_refuses_a_damaged_or_foreign_release(local, release):
    with (release / f"{NAME}.tar.gz").open("ab") as file:
        file.write(b"\0")
    assert "does not match" in local.spawn(*INSTALL, "--prefix=to", release).expect(1).err
    (release / "SHA256SUMS").write_text(f"{'0' * 64}  trun-9.9-linux-vax.tar.gz\n")
    assert "has nothing for" in local.spawn(*INSTALL, "--prefix=to", release).expect(1).err
    assert not (local.folder / "to").exists()


@pytest.fixture
def share(tmp_path):
    command = [sys.executable, "-B", "-m", "manual", TRUN, tmp_path / "share"]
    subprocess.run(command, cwd=ROOT / "packaging", check=True)
    return tmp_path / "share"


def test_the_man_page_has_every_option(local, share):
    page = local.spawn("mandoc", "-Werror", "-Tascii", share / "man/man1/trun.1").expect(0).out
    page = re.sub(".\b", "", page)
    for command in re.findall(r"  trun ([a-z]+) +[A-Z]", local.run("--help").out):
        assert f"\nTRUN {command.upper()}\n" in page
        options = set(re.findall(r"--[a-z_-]+", local.run(command, "--help").out)) - {"--version"}
        assert not [option for option in options if option not in page], command
    assert "126, 127" in page and "TRUN_JOB_ID" in page


SHELLS = {
    "bash": "source {}/bash-completion/completions/trun",
    "zsh": "exec zsh -f\nfpath+={}/zsh/site-functions; autoload compinit; compinit -uD",
    "fish": "exec fish -N -C 'source {}/fish/vendor_completions.d/trun.fish;"
    " set fish_autosuggestion_enabled 0'",
}
COMPLETED = {
    "trun broa": "trun broadcast",
    "trun --max-res": "trun --max-restarts",
    "trun -H a:4 --placement strict-s": "trun -H a:4 --placement strict-spread",
    "trun run -q --hosts my-ho": "trun run -q --hosts my-hosts.toml",
    "trun bench allg": "trun bench allgather",
    "trun bench allreduce --backend nc": "trun bench allreduce --backend nccl",
    "trun logs --tail 1 la": "trun logs --tail 1 last",
    "trun -n 2 my-tr": "trun -n 2 my-train.py",
    "trun -n 2 my-train.py --max-res": "trun -n 2 my-train.py --max-res",
    "trun pool --recy": "trun pool --recycle-after",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completions(local, share, shell):
    local.write("my-hosts.toml", "", 0o644)
    local.write("my-train.py", "", 0o644)
    with contextlib.closing(Screen(local)) as screen:
        for line in SHELLS[shell].format(share).splitlines():
            screen.type(line)
        screen.type("echo ready | tr a-z A-Z")
        screen.wait_for("READY")
        # Until the shell's line editor runs again, the terminal itself would echo the keys.
        screen.press("C-l")
        wait_until(lambda: "READY" not in screen.text(), screen.text)
        for number, (typed, completed) in enumerate(COMPLETED.items()):
            screen.press(typed, "Tab", f" end{number}")
            shown = re.search(rf"trun.*(?= end{number})", screen.wait_for(f" end{number}"))[0]
            assert shown.rstrip(" =") == completed
            screen.press("C-u", "C-l")
