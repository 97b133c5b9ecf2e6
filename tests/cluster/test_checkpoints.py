"""--checkpoints, with shell scripts for programs."""

import os
import shutil
import signal
import subprocess

import pytest
from support.running import ROOT, wait_until

QUICK = ["--host-timeout=3s", "--connect-timeout=3s", "--grace=0", "--prefix="]
HELPERS = """
mkdir -p out
await() { echo "at $1"; until [ -e ~/$1 ]; do sleep 0.05; done; }
save() { echo $1 >out/part$RANK; trun checkpoint; }
show() { echo "found" $(cd out; grep -rH . * 2>/dev/null | sort); }
"""


@pytest.fixture
def lab(make_lab):
    made = make_lab(3)
    made.cwd += "/project"
    made.write("project/.keep", "")
    return made


def start(lab, script, *options, hosts=None):
    job = [*QUICK, "--sync", "--checkpoints=out", *options, "sh", "-c", HELPERS + script]
    return lab.start("-H", hosts or lab.all, *job)


def generation(lab, number):
    return lab.wait_for_status(lambda job: (job["checkpoint"] or {}).get("generation") == number)


def found(run):
    return [line[6:] for line in run.out.splitlines() if line.startswith("found")]


def let_go(lab, name):
    for node in lab.nodes:
        node.write(name, "")


def test_a_spare_and_a_moved_rank_0_get_the_last_save_with_its_times(lab):
    script = """show; [ $TRUN_ATTEMPT = 1 ] && { stat -c 'time %Y' out/d out/part0; exit; }
        save 1; mkdir -p out/d; touch -d @1000 out/d out/part$RANK; trun checkpoint
        echo torn >out/part$RANK; echo new >out/extra; await never"""
    run = start(lab, script, "-n2").wait_for("at never", 2)
    assert generation(lab, 2)["checkpoint"]["copies"] == 2
    assert "generation 2, " in lab.run("status", "last").out
    lab[1].crash()
    assert found(run.expect(0))[2:] == ["part0:1 part1:1"] * 2 and run.out.count("time 1000") == 4
    assert "resuming from generation 2" in run.err and "rank 0 moves" not in run.err
    (aside,) = lab[2].work_folder.glob(".trun-checkpoints-out/*-before-attempt-1")
    assert (aside / "part1").read_text() == "torn\n" and (aside / "extra").exists()


def test_the_copy_is_doubled_again_and_a_shrunken_world_has_all(lab):
    script = "show; [ $TRUN_ATTEMPT = 0 ] && save 1; await $TRUN_ATTEMPT"
    run = start(lab, script, "-n1").wait_for("at 0")
    assert generation(lab, 1)["checkpoint"]["hosts"] == ["node1", "node2"]
    lab[2].crash()
    lab.wait_for_status(lambda job: job["checkpoint"]["hosts"] == ["node1", "node3"])
    lab[1].crash()
    run.wait_for("at 1")
    assert found(run)[1:] == ["part0:1"]
    lab.wait_for_words("one copy only", "status", "last")
    let_go(lab, "1")
    run.expect(0)


def test_a_job_fails_when_its_generation_is_lost(lab):
    run = start(lab, "show; save 1; await never", "-n1").wait_for("at never")
    generation(lab, 1)
    for node in lab.nodes[:2]:
        shutil.rmtree(node.store.parent / "checkpoints-v1")
    lab[1].crash()
    assert "cannot restore the checkpoint, generation 1" in run.expect(125).err
    assert len(found(run)) == 1


def test_no_rank_starts_in_a_folder_that_could_not_be_restored(lab):
    script = """[ $TRUN_ATTEMPT = 1 ] && { show; exit; }
        save 1; await kept; chmod a-w out; trun barrier; exit 1"""
    run = start(lab, script, hosts="node[1-2]")
    generation(lab, 1)
    let_go(lab, "kept")
    assert found(run.expect(125)) == [] and "cannot restore the checkpoint" in run.err


def test_a_damaged_copy_is_replaced_by_the_other(lab):
    run = start(
        lab, "show; [ $TRUN_ATTEMPT = 1 ] && exit; save 1; echo >out/part0; await go; exit 1", "-n1"
    )
    generation(lab, 1)
    (stored,) = lab[1].store.parent.glob("checkpoints-v1/*/*/store-v1/objects/*/*")
    before = stored.stat()
    stored.write_text("2\n")
    os.utime(stored, ns=(before.st_atime_ns, before.st_mtime_ns))
    let_go(lab, "go")
    assert found(run.expect(0))[1:] == ["part0:1"]


def test_hosts_that_cannot_reach_each_other_go_through_the_launcher(lab):
    lab[2].firewall(f"ip saddr {lab[1].address} drop")
    start(lab, "head -c 5000000 /dev/urandom >out/model", "-n1", hosts="node[1-2]").expect(0)
    assert lab.status()["checkpoint"]["copies"] == 2


def test_an_unknown_layout_is_a_best_effort_and_may_go_back(lab):
    script = """show; grep -qs bad out/state && exit 3; [ $TRUN_ATTEMPT = 0 ] || exit 0
        exec 3>out/notes.txt; echo good >out/state; await first; echo bad >out/state; await second
        exit 1"""
    run = start(lab, script, "-n1")
    assert generation(lab, 1)["checkpoint"]["best_effort"]
    let_go(lab, "first")
    generation(lab, 2)
    let_go(lab, "second")
    assert found(run.expect(0)) == ["", "state:bad", "state:good"]
    assert run.err.count("for a guarantee") == 1 and "going back to generation 1" in run.err


def test_logs_hold_up_nothing_and_are_never_moved(lab):
    script = """[ $TRUN_ATTEMPT = 1 ] && { wc -l <out/train.log; ls out; exit; }
        exec 3>out/train.log 4>out/other.txt
        (while :; do echo line; sleep 0.01; done) >&3 &
        save 1; echo mine >out/late.log; await go; exit 1"""
    run = start(lab, script, "-n1").wait_for("at go")
    generation(lab, 1)
    log = lab[1].work_folder / "out/train.log"
    wait_until(lambda: log.read_text().count("\n") > 50, "a longer log")
    let_go(lab, "go")
    count, *names = run.expect(0).out.split()[2:]
    assert int(count) > 50 and names == ["late.log", "other.txt", "part0", "train.log"]


@pytest.mark.parametrize(("first", "kept"), [("", "a b"), ("saved\\n", "saved a")])
def test_text_that_stays_open_is_a_log_unless_it_was_once_saved(lab, first, kept):
    script = f"""[ $TRUN_ATTEMPT = 1 ] && {{ echo found $(cat out/other.txt); exit; }}
        printf '{first}' >out/other.txt; save 1; await one
        exec 3>>out/other.txt; echo a >&3; save 2; echo b >&3; await two; exit 1"""
    run = start(lab, script, "-n1")
    generation(lab, 1)
    let_go(lab, "one")
    generation(lab, 2)
    let_go(lab, "two")
    assert found(run.expect(0)) == [kept]


@pytest.mark.parametrize(
    ("handler", "kept"),
    [
        ("save 2; exit 1", "2"),
        ("echo 2 >out/part$RANK; exit 0", "1"),
        ("echo 2 >out/part$RANK; [ $RANK = 1 ] || trun checkpoint; exit 0", "1"),
    ],
)
def test_a_save_in_the_grace_counts_only_if_every_rank_says_so(lab, handler, kept):
    job = ["--sync", "--checkpoints=out", "-n2", "sh", "-c"]
    script = f"{HELPERS} trap '{handler}' TERM; save 1; await never"
    run = lab.start("-H", lab.all, *job, script).wait_for("at never", 2)
    run.process.send_signal(signal.SIGTERM)
    run.expect(143)
    assert found(start(lab, "show", "-n2").expect(0)) == [f"part0:{kept} part1:{kept}"] * 2


@pytest.mark.parametrize("status", [0, 1])
def test_a_marker_in_the_grace_counts_only_if_every_rank_exits_0(lab, status):
    handler = f"echo 2 >out/__$RANK.distcp; trun barrier; echo 2 >out/.metadata; exit {status}"
    job = ["--sync", "--checkpoints=out", "-n2", "sh", "-c"]
    run = lab.start("-H", lab.all, *job, f"{HELPERS} trap '{handler}' TERM; await never")
    run.wait_for("at never", 2).process.send_signal(signal.SIGTERM)
    run.expect(143)
    assert (lab.status()["checkpoint"] is None) == (status == 1)


def test_a_later_job_goes_on_unless_the_folder_was_changed(lab):
    lab.write("project/out/local", "never synced")
    first = start(lab, "save 1; echo torn >out/part$RANK; await never", "-n2").wait_for(
        "at never", 2
    )
    name = generation(lab, 1)["id"]
    assert "another job keeps its checkpoints" in start(lab, "true", "-n2").expect(2).err
    first.close()
    lab.assert_clean()
    second = start(lab, "show; echo 2 >out/final$RANK", "-n2").expect(0)
    assert found(second) == ["part0:1 part1:1"] * 2 and f"generation 1 of job {name}" in second.err
    lab[1].write(lab[1].work_folder / "out/part0", "edited")
    third = start(lab, "show", "-n1").expect(0)
    assert found(third) == ["final0:2 part0:edited part1:1"] and "resuming" not in third.err
    shutil.rmtree(lab[1].work_folder / "out")
    assert found(start(lab, "show", "-n1").expect(0)) == [""]
    resumed = start(lab, "show", "--resume", name).expect(0)
    assert found(resumed) == ["part0:1 part1:1"] * 3


def test_the_files_found_at_first_come_back_after_a_torn_save(lab):
    lab.run("-H", "node1", "--sync", "sh", "-c", "mkdir out; echo old >out/state")
    run = start(lab, "show; [ $TRUN_ATTEMPT = 1 ] || { echo torn >out/state; exit 1; }", "-n1")
    assert found(run.expect(0)) == ["state:old"] * 2


def test_resume_from_a_folder_and_pull_while_a_host_is_down(lab):
    lab.write("saved/part0", "from here")
    run = start(lab, "show; save 2", "-n2", "--resume=../saved").expect(0)
    assert found(run) == ["part0:from here"] * 2
    lab[1].crash()
    pulled = lab.run("pull", "--to=got", "--connect-timeout=1s")
    assert "with generation 2 of out" in pulled.out and "node1: " in pulled.err
    got = lab.head.home / "project/got/out"
    assert {path.name: path.read_text() for path in got.iterdir()} == {
        "part0": "2\n",
        "part1": "2\n",
    }


def test_what_rank_0_removes_goes_from_later_generations(lab):
    script = """[ $TRUN_ATTEMPT = 1 ] && { show; exit; }
        for n in 1 2 3; do mkdir -p out/$n; echo x >out/$n/$RANK
            [ $RANK = 0 ] && rm -rf out/$((n - 1)); trun checkpoint; done; exit 1"""
    assert found(start(lab, script, "-n2").expect(0)) == ["3/0:x 3/1:x"] * 2


def test_unchanged_files_stay_put_and_old_generations_go(lab):
    script = """head -c 8000000 /dev/urandom >out/base; save 0; await first
        for n in 1 2 3 4; do head -c 100000 /dev/urandom >out/small; trun checkpoint; done"""
    run = start(lab, script, "-n1")
    generation(lab, 1)
    before = lab[1].bytes_sent()
    let_go(lab, "first")
    run.expect(0)
    assert lab[1].bytes_sent() - before < 1_000_000

    def stored():
        return len(list(lab[2].store.parent.glob("checkpoints-v1/*/*/store-v1/objects/*/*")))

    assert stored() == 4
    lab.run("clean", "-H", lab.all)
    assert stored() == 3
    assert "node2: removed 7.7" in lab.run("clean", "--job=last").out and stored() == 0


@pytest.mark.parametrize("short", [1, 2])
def test_a_short_disk_keeps_the_last_generation_and_fails_nothing(lab, short):
    lab[short].mount_small_disk(".local/share/trun/checkpoints-v1", "2m")
    script = "save 1; await first; head -c 3000000 /dev/urandom >out/big; trun checkpoint"
    run = start(lab, script, "-n1", hosts="node[1-2]")
    generation(lab, 1)
    let_go(lab, "first")
    assert f"could not be kept on node{short}: no space" in run.expect(0).err
    assert lab.status()["checkpoint"]["generation"] == 1


def test_restarts_without_progress_stop_early(lab):
    run = start(lab, "echo always >&2; exit 7", "-n1", "--max-restarts=9").expect(7)
    assert lab.status()["attempt"] == 2 and "3 such failures in a row" in run.err
    logs = lab.run("logs").err
    assert logs.count("exited with status 7") == 1 and "no new checkpoint in 'out'" in logs
    run = start(lab, "save $TRUN_ATTEMPT; exit 7", "-n1").expect(7)
    assert lab.status()["attempt"] == 3 and "no rank has opened generation" in run.err


def test_a_shared_disk_counts_as_one(lab):
    script = "show; [ $TRUN_ATTEMPT = 1 ] || { trun barrier; save 1; echo >out/part$RANK; exit 1; }"
    run = start(lab, script, "-x", f"TRUN_DATA_DIR={lab.shared}").expect(0)
    assert found(run)[3:] == ["part0:1 part1:1 part2:1"] * 3
    assert lab.status()["checkpoint"]["copies"] == 1


def test_generations_of_format_1_are_resumed(lab):
    """The fixture is what a job left on node1 after `save 1`."""
    lab[1].write(".local/share/trun/.keep", "")
    archive = ROOT / "tests/fixtures/checkpoints-v1.tar.gz"
    subprocess.run(["tar", "-xf", archive], cwd=lab[1].store.parent, check=True)
    run = start(lab, "show", hosts="node1").expect(0)
    assert found(run) == ["part0:1"] and "resuming from generation 1 of job" in run.err


def test_bad_options_and_a_job_on_one_machine(local):
    for options, words in {
        "--checkpoints=.": "a folder of its own",
        "--resume=/tmp": "needs --checkpoints",
        "--resume=no/such": "cannot find the folder",
    }.items():
        assert words in local.run(options, "true", status=2).err
    assert "inside a rank" in local.run("checkpoint", status=2).err
    code = """if True:
        import os, pathlib, trun
        w = trun.Worker()
        own = pathlib.Path(f"out/{w.rank}")
        if w.attempt == 0:
            own.parent.mkdir(exist_ok=True), own.write_text("whole"), w.checkpoint()
            own.write_text("torn"), os._exit(1)
        print(own.read_text())
    """
    assert (
        local.run("-n2", "--prefix=", "--checkpoints=out", "python3", "-c", code).lines
        == ["whole"] * 2
    )
    local.run("-n2", "trun", "checkpoint")
