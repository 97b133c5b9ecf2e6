"""trun pull."""

import os
import shutil
import signal

import pytest
from support.running import ROOT, wait_until


@pytest.fixture
def project(lab):
    lab.cwd += "/project"
    lab.write("project/code", "the user's")
    return lab.head.home / "project"


def job(lab, script, *options):
    lab.run("-H", lab.all, "--sync", *options, "sh", "-ec", script)
    return lab.status()["id"]


def tree(folder):
    return {
        str(path.relative_to(folder)): os.readlink(path) if path.is_symlink() else path.read_text()
        for path in folder.rglob("*")
        if (path.is_symlink() or path.is_file())
        and ".trun-pull" not in path.parts
        and path.name != ".gitignore"
    }


def test_all_hosts_files_come_into_one_tree(lab, project):
    lab.write("project/data/set", "input")
    lab.shell("git init -q")
    script = """mkdir out __pycache__; echo x >__pycache__/x; echo same >out/config; : >empty
        hostname >out/model; echo $RANK >out/shard$RANK; ln -s model out/last
        if [ $RANK = 0 ]; then echo file >mixed; else mkdir mixed; echo inner >mixed/f; fi"""
    run = lab.run("-H", lab.all, "--sync", "--copy=data", "sh", "-ec", script)
    name = lab.status()["id"]
    assert run.err.endswith(f"on node1, node2; trun pull {name} fetches them\n")
    assert f"/projects/{lab[1].work_folder.name} on node1, node2" in lab.run("status", "last").out
    pulled = lab.run("pull")
    assert tree(project / "trun-results" / name) == {
        "empty": "",
        "mixed": "file\n",
        "mixed.from-node2/f": "inner\n",
        "out/config": "same\n",
        "out/last": "model",
        "out/model": "node1\n",
        "out/model.from-node2": "node2\n",
        "out/shard0": "0\n",
        "out/shard1": "1\n",
    }
    assert "Pulled 9 files" in pulled.out and "out/model.from-node2" in pulled.err
    assert "is up to date" in lab.run("pull").out
    assert "trun-results" not in lab.shell("git status --short").out
    assert "trun-results" not in lab.run("-H", lab.all, "--sync", "--dry-run").out
    lab.assert_clean()


def test_only_what_has_changed_travels(lab, project):
    job(lab, "[ $RANK = 1 ] || head -c 9000000 /dev/urandom | tee log | tr a b >model")
    lab.run("pull", "--to=out")
    inode = (project / "out/log").stat().st_ino
    with (lab[1].work_folder / "log").open("ab") as log:
        log.write(b"more")
    before = lab[1].bytes_sent()
    assert "Pulled 1 file " in lab.run("pull", "--to=out").out
    assert lab[1].bytes_sent() - before < 1_500_000
    assert (project / "out/log").stat().st_ino == inode
    (lab[1].work_folder / "model").write_bytes(os.urandom(10_000_000))
    lab.run("pull", "--to=out")
    for name in ("log", "model"):
        assert (project / "out" / name).read_bytes() == (lab[1].work_folder / name).read_bytes()


def test_the_users_files_and_links_are_left_alone(lab, project):
    outside = lab.write("outside/keep", "kept").parent
    job(
        lab, "echo new >code; echo new >edited; mkdir out; echo new >out/keep; ln -s ~/outside away"
    )
    (project / "out").symlink_to("../outside")
    lab.shell("git init -q")
    lab.run("pull", "--to=.")
    assert lab.shell("git status --short").lines == ["?? code", "?? out"]
    assert "edited" not in lab.run("-H", lab.all, "--sync", "--dry-run").out
    lab.write("project/edited", "mine")
    for node in lab.nodes:
        (node.work_folder / "edited").write_text("newer")
        (node.work_folder / "away").unlink()
        node.write(node.work_folder / "away/keep", "new")
    lab.run("pull", "--to=.")
    found = tree(project)
    assert (found["code"], found["code.from-node1"]) == ("the user's", "new\n")
    assert (found["edited"], found["edited.from-node1"]) == ("mine", "newer")
    assert (found["out.from-node1/keep"], found["away.from-node1/keep"]) == ("new\n", "new")
    assert tree(outside) == {"keep": "kept"}


def test_each_job_has_its_own_files_and_paths_choose(lab, project):
    first = job(lab, "echo 1 >first; echo 1 >~/elsewhere")
    second = job(lab, "mkdir d; echo 2 | tee d/a second")
    assert "that a later job wrote" in lab.run("pull", first, "--to=1").err
    lab.run("pull", second, "--to=2")
    lab.run("pull", second, "d/", "./first", "/home/lab/elsewhere", "--to=3")
    assert [set(tree(project / name)) for name in "123"] == [
        {"first"},
        {"d/a", "second"},
        {"d/a", "first", "elsewhere"},
    ]
    assert "no host has 'absent'" in lab.run("pull", second, "absent", status=2).err


def test_a_host_that_is_down_is_named_and_its_files_stay(lab, project):
    job(lab, "hostname >model")
    lab.run("pull", "--to=out")
    lab[1].stop_sshd()
    (lab[2].work_folder / "model").write_text("newer")
    assert "node1: " in lab.run("pull", "--to=out", "--connect-timeout=1s", status=125).err
    assert tree(project / "out") == {"model": "node1\n", "model.from-node2": "newer"}


def test_watch_keeps_an_open_log_current_until_the_job_ends(lab, project):
    script = "echo 1 >log; until [ -e ~/go ]; do sleep 0.05; done; echo 2 >>log; echo done >model"
    lab.run("-H", "node1", "--sync", "--detach", "sh", "-c", script)
    watch = lab.start("pull", "--watch", "--to=out").wait_for("Pulled 1 file")
    with (project / "out/log").open() as log:
        assert log.read() == "1\n"
        assert "another trun pull" in lab.run("pull", "--to=out", status=2).err
        lab[1].write("go", "")
        watch.expect(0)
        assert log.read() == "2\n"
    assert (project / "out/model").read_text() == "done\n"


def test_a_broken_pull_resumes_and_a_full_disk_is_named(lab, project):
    job(lab, "[ $RANK = 1 ] || head -c 20000000 /dev/urandom >model")
    lab.head.mount_small_disk("project/small", "4m")
    assert "no space left" in lab.run("pull", "--to=small/out", status=125).err
    lab[1].throttle("100mbit")
    run = lab.start("pull", "--to=out")
    partial = project / "out/.trun-pull/store-v1/partial"
    wait_until(lambda: any(p.stat().st_size > 10_000_000 for p in partial.glob("*/*")), "a half")
    run.close()
    lab.assert_clean()
    assert tree(project / "out") == {}
    before = lab[1].bytes_sent()
    lab.run("pull", "--to=out")
    assert lab[1].bytes_sent() - before < 12_000_000
    assert (project / "out/model").read_bytes() == (lab[1].work_folder / "model").read_bytes()


def test_ctrl_c_takes_the_bar_away(lab, project, terminal):
    job(lab, "[ $RANK = 1 ] || head -c 20000000 /dev/urandom >model")
    lab[1].throttle("8mbit")
    run = lab.start("pull", **terminal.streams)
    terminal.wait_for("pulling")
    os.kill(lab.head.pid_of("trun"), signal.SIGINT)
    run.expect(-signal.SIGINT)
    os.write(terminal.slave, b"prompt")
    terminal.wait_for("\r\x1b[Kprompt")
    lab.assert_clean()


def test_a_destination_of_format_1_knows_its_own_files(lab, project):
    """The fixture is the ledger of a pull that fetched `model`, with the text 1, from node1."""
    job(lab, "printf 2 >model")
    lab.write("project/out/model", "1")
    ledger = lab.write("project/out/.trun-pull/ledger-node1", "")
    shutil.copyfile(ROOT / "tests/fixtures/pull-ledger-v1.bin", ledger)
    lab.run("pull", "--to=out")
    assert tree(project / "out") == {"model": "2"}


def test_replacing_another_jobs_results_is_said(lab, project):
    first = job(lab, "printf 1 >model")
    assert "holds results" not in lab.run("pull", "--to=out").err + lab.run("pull", "--to=out").err
    assert (project / "out/.trun-pull/job.v1").read_text() == first
    job(lab, "printf 2 >model")
    assert f"out holds results of job {first}" in lab.run("pull", "--to=out").err
