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
    assert files_in(lab[2].work_folder) == set(listing.split("\0")) - {"", "b/z"} | {
        "b/.trunignore"
    }


def test_only_changes_travel_and_the_jobs_files_stay(lab, project):
    for name in ("same", "edited", "gone/f", "results/old", "becomes-folder", "rewritten"):
        lab.write(f"project/{name}", "1", 0o640)
    lab.write("project/big", os.urandom(3_000_000))
    (project / "link").symlink_to("/nowhere")
    (project / "empty").mkdir()
    sync(lab, "echo mine >results/new; echo mine >rewritten")
    there = lab[1].work_folder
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
    there = lab[1].work_folder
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
    assert (lab[1].work_folder / "config").exists()


def test_a_home_folder_or_a_huge_tree_is_refused(lab, project):
    os.truncate(lab.write("project/data/huge.bin", ""), 5 << 30)
    assert "data  5 GiB" in sync(lab, status=2).err
    lab.write("project/.trunignore", "data\nrun\n")
    sync(lab)  # The program goes along though it is ignored.
    lab.cwd = "/home/lab"
    assert "home folder" in lab.run("-H", lab.all, "--sync", "true", status=2).err
    assert "choose one" in lab.run("-H", lab.all, "--sync", "--workdir=/", "true", status=2).err


def test_a_slow_copy_shows_progress(lab, project, terminal):
    lab.head.as_root("tc qdisc add dev eth0 root tbf rate 50mbit burst 64k latency 50ms")
    lab.write("project/big", os.urandom(20_000_000))
    run = lab.start("-H", "node1", "--sync", "true", **terminal.streams)
    terminal.wait_for("of trun itself to go")
    terminal.wait_for("copying to node1: [")
    terminal.wait_for(" of 19.1 MiB, ")
    terminal.wait_for("s left")
    run.expect(0)


def test_only_truns_own_files_are_left_out(lab, project):
    lab.write(f"{lab.cwd[len('/home/lab/') :]}/.trun-notes", "mine")
    assert lab.run("-H", "node1", "--sync", "cat", ".trun-notes").out == "mine"


def test_git_decides_about_tracked_files_and_private_excludes(lab, project):
    names = ["logging_utils.py", "logs/kept.py", "logs/run.txt", "log.txt", "mine", "editor.swp"]
    for name in [*names, "logged.py"]:
        lab.write(f"project/{name}", "")
    lab.write("project/.gitignore", "log*\n")
    lab.write("project/.trunignore", "logged.py\n")
    lab.write(".config/git/ignore", "*.swp\n")
    lab.shell("git init -q; git add -f logging_utils.py logs/kept.py logged.py")
    lab.shell("echo mine >>.git/info/exclude")
    sent = {"run", "logging_utils.py", "logs/kept.py", ".gitignore", ".trunignore"}
    listing = lab.run("-H", lab.all, "--sync", "--dry-run", "./run").out
    assert set(listing.partition("--sync sends 5 files")[2].split()[3:]) == sent
    assert not lab[1].store.exists()
    sync(lab)
    assert files_in(lab[1].work_folder) == sent


def test_a_spare_gets_the_files_as_they_were_at_launch(lab, project):
    lab.write("project/edited", "old ")
    lab.write("project/deleted", "there\n")
    script = 'cat edited deleted; [ "$TRUN_ATTEMPT" = 1 ] || sleep 600'
    options = ["-n1", "--max-restarts=1", "--host-timeout=2s", "--grace=0", "--connect-timeout=1s"]
    run = lab.start("-H", lab.all, "--sync", *options, "./run", script).wait_for("old there")
    lab.write("project/edited", "new ")
    (project / "deleted").unlink()
    lab.run("clean")
    lab[1].crash()
    assert run.expect(0).out.count("old there") == 2


def test_paths_under_the_folder_follow_it(lab, project):
    for name in ("src/own.py", "cfg.yaml", "ignored.yaml", "both.yaml"):
        lab.write(f"project/{name}", "")
    lab.write("project/.gitignore", "ignored.yaml\n")
    lab[1].write("project/both.yaml", "")
    arguments = [f"{lab.cwd}/{name}.yaml" for name in ("cfg", "ignored", "both")]
    code = "import own, sys; print(*sys.argv[1:])"
    command = ["python3", "-c", code, *arguments, f"--config={arguments[0]}"]
    run = lab.run("-H", "node1", "--sync", *command, env={"PYTHONPATH": f"{lab.cwd}/src"})
    moved = f"/home/lab/.local/share/trun/projects/{lab[1].work_folder.name}/cfg.yaml"
    assert run.out.split() == [moved, *arguments[1:], f"--config={moved}"]


def test_other_code_beside_the_same_script_is_named(lab, project):
    for host in lab.hosts:
        host.write("project/train.py", "import models.net")
        host.write("project/models/net.py", "old = 1" if host is lab[2] else "new = 1")
    (warning,) = [
        line for line in lab.run("-H", lab.all, "train.py").err.splitlines() if "net" in line
    ]
    assert warning.startswith("trun: node2: warning: its own models/net.py differs")


def test_a_missing_ignored_file_points_to_copy(lab, project):
    lab.write("project/data/x", "")
    lab.write("project/.gitignore", "data/\n")
    assert "--copy PATH" in sync(lab, "python3 -c 'open(\"data/x\")'", status=1).err
