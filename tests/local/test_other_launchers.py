"""What programs expect of the launchers that they were written for."""

import fcntl
import os
import subprocess

import pytest

SHOW = "import os, sys; print(*sys.argv[1:], *map(os.getenv, ['LOCAL_SIZE', 'CROSS_RANK']))"


@pytest.mark.parametrize(
    "program", [["train.py"], ["python3", "-u", "train.py"], ["-m", "train"], ["./train"]]
)
def test_local_rank_is_the_programs_first_argument(local, program):
    local.write("train.py", SHOW)
    local.write("train", "#!/usr/bin/python3\n" + SHOW)
    local.write(".deepspeed_env", "A=1")
    run = local.run("-n2", "--prefix=", "--pass-local-rank", *program, "-m", "x")
    assert run.lines == [f"--local_rank={rank} -m x 2 0" for rank in (0, 1)]
    assert "does not read .deepspeed_env" in run.err


def test_each_attempt_has_a_pmi_name_of_its_own(local):
    ask = "echo cmd=get_my_kvsname >&61; head -1 <&61; trun barrier; exit 1"
    lines = local.run("-n2", "--prefix=", "--max-restarts=1", "bash", "-c", ask, status=1).lines
    assert len(lines) == 4 and len(set(lines)) == 2


def test_a_pool_keeps_the_users_own_variables(local):
    local.write("tasks", "a\n")
    task = ["sh", "-c", "echo $ROLE_ARN$ROLE_NAME$CROSS_RANK."]
    assert '"mine.' in local.run("pool", "-xROLE_ARN=mine", "--tasks=tasks", *task).out


def test_the_scratch_folder_is_locked_against_tmpfiles(local):
    local.start("sh", "-c", "echo up; exec sleep 600").wait_for("up")
    (folder,) = local.tmp.glob(".trun-job-*")
    descriptor = os.open(folder, os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    os.close(descriptor)


@pytest.mark.parametrize(
    ("words", "spelling"),
    [
        ("--hostfile h", "--hosts FILE"),
        ("--num_gpus=2", "--nproc-per-node N"),
        ("--include a", "--hosts HOST1,HOST2"),
        ("-hosts a,b", "--hosts HOST1,HOST2"),
        ("-bind-to core", "--bind core"),
        ("--mca btl tcp", "-x OMPI_MCA_"),
        ("--tee 3", "trun"),
    ],
)
def test_another_launchers_option_gets_its_spelling(local, words, spelling):
    assert spelling in local.run(*words.split(), "true", status=2).err


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("torchrun --standalone --nproc_per_node=4 t.py", "trun -n 2 --nproc_per_node=4 t.py"),
        ("deepspeed --num_gpus=4 t.py a", "trun -n 2 --pass-local-rank t.py a"),
        ("accelerate launch t.py", "trun -n 2 t.py"),
    ],
)
def test_a_launcher_as_the_program_gets_a_warning(local, command, advice):
    program, *arguments = command.split()
    local.write(program, "#!/bin/sh\n")
    assert advice in local.run("-n", "2", f"./{program}", *arguments).err
    assert "itself a launcher" not in local.run(f"./{program}", *arguments).err


def test_copies_of_torchrun_that_meet_get_no_warning(local):
    local.write("torchrun", "#!/bin/sh\n")
    assert "launcher" not in local.run("-n2", "./torchrun", "--rdzv_endpoint=a:1", "t.py").err


def test_nccl_tests_habits(local):
    run = local.run("bench", "allreduce", "-n", "5", "--dry-run")
    assert "use --iters" in run.err and len(run.lines) == 1 + 5
    assert "--iters" not in local.run("bench", "allreduce", "-n2", "--iters=1", "--dry-run").err


def test_commands_that_were_probably_meant(local):
    for program, command in (("ps", "status"), ("kill", "stop")):
        local.write(f"bin/{program}", "#!/bin/sh\necho ran\n")
        run = local.run(program, "last", env={"PATH": f"{local.folder}/bin"})
        assert run.out == "ran\n" and f"use: trun {command}" in run.err
    local.write("hosts.toml", 'hosts = ["a"]')
    assert "add --hosts hosts.toml" in local.run("true").err
    assert "hosts.toml" not in local.run("--standalone", "true").err


def test_the_prompt_of_a_hidden_rank_shows_and_is_no_stall(local):
    script = "[ $RANK = 0 ] || { printf '(Pdb) '; read line; echo got $line; }"
    options = ("-n2", "--stdin=1", "--show-ranks=0", "--stall-timeout=500ms")
    run = local.start(*options, "sh", "-c", script, stdin=subprocess.PIPE).wait_for("(Pdb) ")
    # A job that starts later outlasts its own, longer limit meanwhile.
    local.run("--stall-timeout=2", "sleep", "600", status=124)
    run.process.stdin.write(b"c\n")
    run.process.stdin.close()
    assert "got c" in run.expect(0).out


def test_a_pipe_gets_few_updates_of_a_progress_bar_and_the_log_all(local):
    script = "for i in $(seq 1000); do printf '\\r%s/1000' $i; done >&2; echo >&2"
    run = local.run("-qn2", "sh", "-c", script)
    assert run.err.count("1000/1000") == 2 and run.err.count("/1000") < 20
    logs = [path.read_bytes() for path in local.jobs.glob("*/attempt-0/*.stderr.log")]
    assert [log.count(b"/1000") for log in logs] == [1000, 1000]
