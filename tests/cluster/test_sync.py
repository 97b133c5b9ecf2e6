import os
import shutil
import subprocess

import pytest
from support.running import ROOT

IGNORES = {
    ".gitignore": "\ufeff*.log\r\n!keep.log\n/top\nout/\n**/deep/*.tmp\na/**/z\n\\#hash\nspace\\ \n"
    "trail  \n[m-o]?.c\ncache/**\n!cache/kept\n# comment\nx/y\n",
    "a/.gitignore": "!*.log\n/own\n",
}
NAMES = "x.log keep.log a/x.log b/x.log top a/top out/f a/out b/out/f deep/1.tmp a/deep/1.tmp "
NAMES += (
    "a/deep/e/1.tmp a/z a/b/c/z b/z #hash trail n1.c p1.c cache/f cache/kept a/own a/b/own own "
)
NAMES += "x/y b/x/y -dash"


@pytest.fixture
def project(lab):
    lab.cwd += "/project"
    lab.write("project/run", '#!/bin/sh\neval "$1"\n')
    return lab.head.home / "project"


def sync(lab, script="", status=0):
    return lab.run("-H", lab.all, "--sync", "--prefix=", "./run", script, status=status)


def work_folder(node):
    (folder,) = (node.home / ".local/share/trun/projects").iterdir()
    return folder


def files_in(folder):
    paths = [path for path in folder.rglob("*") if not path.is_dir() or path.is_symlink()]
    return {str(path.relative_to(folder)) for path in paths} - {".trun-files", ".trun-lock"}


def test_ignore_files_mean_what_they_mean_to_git(lab, project):
    for name, text in {
        **dict.fromkeys([*NAMES.split(), "space ", "new\nline"], ""),
        **IGNORES,
    }.items():
        lab.write(f"project/{name}", text)
    git = ["git", "-c", "safe.directory=*", "-C", project]
    subprocess.run([*git, "init", "-q"], check=True)
    listing = subprocess.check_output([*git, "ls-files", "-zo", "--exclude-standard"], text=True)
    lab.write("project/b/.trunignore", "z\n")
    sync(lab)
    assert files_in(work_folder(lab[2])) == set(listing.split("\0")) - {"", "b/z"} | {
        "b/.trunignore"
    }


def test_only_changes_travel_and_the_jobs_files_stay(lab, project):
    for name in ("same", "edited", "gone/f", "results/old", "becomes-folder", "rewritten"):
        lab.write(f"project/{name}", "1", 0o640)
    lab.write("project/big", os.urandom(3_000_000))
    (project / "link").symlink_to("/nowhere")
    (project / "empty").mkdir()
    sync(lab, "echo mine >results/new; echo mine >rewritten")
    there = work_folder(lab[1])
    inode = (there / "same").stat().st_ino
    assert os.readlink(there / "link") == "/nowhere" and (there / "empty").is_dir()
    assert (there / "big").read_bytes() == (project / "big").read_bytes()

    times = (project / "edited").stat()
    (project / "edited").write_text("2")
    os.utime(project / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))
    (project / "same").chmod(0o750)
    for name in ("gone", "results"):
        shutil.rmtree(project / name)
    (project / "becomes-folder").unlink()
    lab.write("project/becomes-folder/f", "3")
    run = sync(lab, "cat edited becomes-folder/f rewritten")
    assert run.lines == ["231"] * 2 and "3 files copied, 3 removed" in run.err
    assert (there / "same").stat()[:2] == (0o100750, inode) and not (there / "gone").exists()
    assert os.listdir(there / "results") == ["new"]
    assert (there / "rewritten.trun-kept").read_text() == "mine\n"
    assert "rewritten.trun-kept" in run.err
    assert "(unchanged)" in sync(lab).err


def test_a_ledger_of_format_1_still_tells_what_trun_copied(lab, project):
    """The fixture lists `link`, `gone`, and `edited`, `gone/f` and `rewritten` with the text 1."""
    sync(
        lab, "mkdir gone; printf 1 | tee edited gone/f mine; echo 2 >rewritten; ln -s /nowhere link"
    )
    there = work_folder(lab[1])
    shutil.copyfile(ROOT / "tests/fixtures/work-folder-ledger-v1.bin", there / ".trun-files")
    lab.write("project/edited", "2")
    assert lab.run("-H", "node1", "--sync", "cat", "edited").out == "2"
    assert files_in(there) == {"run", "edited", "mine", "rewritten"}
    assert not (there / "gone").exists()


def test_a_link_never_leads_out_of_the_work_folder(lab, project):
    for node in lab.nodes:
        node.write("outside/old", "1")
    lab.write("project/data/old", "1")
    sync(lab, "rm -r data; ln -s ~/outside data")
    (project / "data/old").rename(project / "data/new")
    assert sync(lab, "ls data; ls ~/outside").lines == ["new", "new", "old", "old"]


def test_files_of_a_running_job_are_not_changed(lab, project):
    lab.write("project/config", "1")
    lab.start("-H", lab.all, "--sync", "./run", "echo up; sleep 600").wait_for("up", 2)
    sync(lab)
    (project / "config").unlink()
    assert "another job is running" in sync(lab, status=2).err
    assert (work_folder(lab[1]) / "config").exists()


def test_a_home_folder_or_a_huge_tree_is_refused(lab, project):
    os.truncate(lab.write("project/data/huge.bin", ""), 5 << 30)
    assert "data  5 GiB" in sync(lab, status=2).err
    lab.write("project/.trunignore", "data\nrun\n")
    sync(lab)  # The program goes along though it is ignored.
    lab.cwd = "/home/lab"
    assert "home folder" in lab.run("-H", lab.all, "--sync", "true", status=2).err
    assert "choose one" in lab.run("-H", lab.all, "--sync", "--workdir=/", "true", status=2).err


def test_a_slow_copy_shows_progress(lab, project, terminal):
    lab.head.as_root("tc qdisc add dev eth0 root tbf rate 100mbit burst 64k latency 50ms")
    lab.write("project/big", os.urandom(20_000_000))
    run = lab.start("-H", "node1", "--sync", "true", **terminal.streams)
    terminal.wait_for("of trun itself to go")
    terminal.wait_for("copying files to node1: ")
    run.expect(0)
