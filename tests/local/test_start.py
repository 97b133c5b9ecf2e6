"""Starting ranks on this machine: the command, its environment, and bad input."""

import json
import shutil
import socket
import subprocess

import pytest
from support.running import ROOT, SANITIZED, TRUN

DUMP_ENV = ("python3", "-c", "import json, os; print(json.dumps(dict(os.environ)))")
WITH_GPUS = {"PATH": f"{ROOT}/tests/stand_ins:/usr/bin:/bin", "STAND_IN_GPUS": "8"}


def environments(local, *options, env=None):
    run = local.run(*options, "--prefix", "", *DUMP_ENV, env=env)
    return sorted(map(json.loads, run.lines), key=lambda each: int(each["RANK"]))


def test_release_binary_is_static():
    if SANITIZED:
        pytest.skip("a sanitizer build is dynamic")
    headers = subprocess.run(["readelf", "-ld", TRUN], capture_output=True, text=True, check=True)
    assert "INTERP" not in headers.stdout and "NEEDED" not in headers.stdout


def test_one_rank_by_default_and_nothing_of_truns_own(local):
    run = local.run("echo", "hello")
    assert (run.out, run.err) == ("hello\n", "")
    assert not list(local.tmp.iterdir())


def test_environment_has_torchruns_table(local):
    ranks = environments(local, "-n", "3", env={"ANYTHING": "kept", "PMI_RANK": "7", "RANK": "9"})
    for rank, env in enumerate(ranks):
        assert env["RANK"] == env["LOCAL_RANK"] == env["ROLE_RANK"] == str(rank)
        assert env["WORLD_SIZE"] == env["LOCAL_WORLD_SIZE"] == env["ROLE_WORLD_SIZE"] == "3"
        assert env["NODE_RANK"] == env["GROUP_RANK"] == env["TRUN_ATTEMPT"] == "0"
        assert env["TORCHELASTIC_RUN_ID"] == env["TRUN_JOB_ID"] == local.status()["id"]
        assert env["TORCHELASTIC_USE_AGENT_STORE"] == "True"
        assert (env["MASTER_ADDR"], env["GLOO_SOCKET_IFNAME"]) == ("127.0.0.1", "lo")
        assert (env["ANYTHING"], env["PYTHONUNBUFFERED"]) == ("kept", "1")
        assert env["PMI_RANK"] == env["RANK"] and "CUDA_VISIBLE_DEVICES" not in env
    assert len({env["TORCHELASTIC_ERROR_FILE"] for env in ranks}) == 3


def test_master_port_is_free(local):
    bind = "import os, socket; socket.socket().bind(('', int(os.environ['MASTER_PORT'])))"
    local.run("--store=rank0", "python3", "-c", bind)


def test_the_users_values_win_over_defaults(local):
    with socket.socket() as spare:
        spare.bind(("127.0.0.1", 0))
        port = str(spare.getsockname()[1])
    options = ("-x", "GLOO_SOCKET_IFNAME=mine", "-x", f"MASTER_PORT={port}")
    (env,) = environments(local, *options, env={"OMP_NUM_THREADS": "77"})
    assert (env["OMP_NUM_THREADS"], env["GLOO_SOCKET_IFNAME"]) == ("77", "mine")
    assert env["MASTER_PORT"] == port


@pytest.mark.parametrize(
    ("mask", "options", "visible", "own"),
    [
        (None, "-n 2", "0,1", ["0", "1"]),
        ("4,5", "-n 2", "4,5", ["0", "1"]),
        ("GPU-00000007,GPU-00000002", "-n 2", "GPU-00000007,GPU-00000002", ["0", "1"]),
        ("", "-n 2", "", ["", ""]),
        ("4,5", "-n 3", "4,5", ["0", "1", "0"]),
        (None, "-n 2 --gpus-per-rank 2", "0,1,2,3", ["0,1", "2,3"]),
        (None, "-n 3 --gpus-per-rank 0.5", "0,1", ["0", "0", "1"]),
        (None, "-n 1 --gpus-per-rank 0", "", [""]),
    ],
)
def test_gpus_are_shared_out_within_the_hosts_mask(local, mask, options, visible, own):
    env = WITH_GPUS if mask is None else {**WITH_GPUS, "CUDA_VISIBLE_DEVICES": mask}
    ranks = environments(local, *options.split(), env=env)
    assert {each["CUDA_VISIBLE_DEVICES"] for each in ranks} == {visible}
    assert [each["TRUN_GPUS"] for each in ranks] == own


def test_dry_run_shows_the_plan_and_starts_nothing(local):
    run = local.run("-H", "localhost", "--dry-run", "--json", "touch", "ran", env=WITH_GPUS)
    assert [rank["gpus"] for rank in run.json()["ranks"]] == [[index] for index in range(8)]
    assert not (local.folder / "ran").exists() and not local.jobs.exists()


def test_offline_plan_asks_no_host(local):
    shutil.copy(ROOT / "tests/fixtures/hosts-v1.toml", local.folder / "hosts.toml")
    plan = local.run("--hosts", "hosts.toml", "--dry-run", "--json", "--offline").json()
    assert plan["world_size"] == 34
    assert plan["ranks"][33] == {
        "rank": 33,
        "host": "big",
        "local_rank": 1,
        "node_rank": 4,
        "gpus": [3],
    }


def test_ranks_inherit_limits_and_no_descriptors(local):
    script = 'ulimit -Sn 200; umask 027; exec $0 -n 300 --show-ranks 299 --prefix= sh -c "$1"'
    probe = """ulimit -Sn; umask; ls /proc/$$/fd
    grep SigIgn /proc/$$/status; grep SigBlk /proc/self/status"""
    run = local.spawn("sh", "-c", script, TRUN, probe).expect(0)
    assert run.out.split() == [
        "200",
        "0027",
        "0",
        "1",
        "2",
        "61",  # PMI_FD
        "SigIgn:",
        "0" * 16,
        "SigBlk:",
        "0" * 16,
    ]


def test_python_file_runs_under_python(local):
    local.write("train.py", "import sys; print(sys.argv)", 0o644)
    assert local.run("train.py", "-n", "x").out == "['train.py', '-n', 'x']\n"


@pytest.mark.parametrize(
    ("program", "content", "mode", "status", "hint"),
    [
        ("./absent", None, 0, 127, "no such file"),
        ("prog", "#!/bin/sh\n", 0o755, 127, "write ./prog"),
        ("./prog", "#!/bin/sh\n", 0o644, 126, "chmod +x"),
        ("./prog", "#!/bin/sh\r\n", 0o755, 126, "Windows line endings"),
        (
            "./prog",
            "#!/usr/bin/env absent-interpreter\n",
            0o755,
            127,
            "interpreter 'absent-interpreter'",
        ),
        ("./prog", "\0\1\2", 0o755, 126, "exec format error"),
        ("/tmp", None, 0, 126, "is a folder"),
    ],
)
def test_program_that_cannot_run(local, program, content, mode, status, hint):
    if content:
        local.write("prog", content, mode)
    assert local.run("-n", "2", program, status=status).err.count(hint) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--hots a", "did you mean --hosts?"),
        ("--host a", "trun has --hosts"),
        ("-n 0", "-n: '0' is not a whole number"),
        ("-n 99999999999999999999", "limit of 1048576"),
        ("-n 20000", "slots for 16384"),
        ("-n 1 -n 2", "more than once"),
        ("--timeout soon", "write it as 30, 500ms"),
        ("--placement tight", "pack, spread, strict-pack, strict-spread"),
        ("--gpus-per-rank 1.5", "a fraction"),
        ("--gpus-per-rank 1", "GPUs"),
        ("--prefix {rnak}", "unknown field '{rnak}'"),
        ("-n 2 --stdin 2", "ranks are 0 to 1"),
        ("-n 2 --show-ranks 1-5", "ranks are 0 to 1"),
        ("-x RANK=3", "set by trun"),
        ("-x NEVER_SET", "is not set here"),
        ("--offline", "goes with --dry-run"),
        ("--network 10.0.0.0/99", "neither a network"),
        ("--workdir /absent", "/absent"),
        ("--hosts hosts.toml", "cannot read the host file 'hosts.toml'"),
        ("--hosts empty", "lists no hosts"),
        ("--hosts=", "host name is empty"),
        ("--hosts /dev/zero", "over the limit of 4 MiB"),
        ("--hosts typo.toml", "typo.toml:3: unknown key 'slot'; did you mean 'slots'?"),
        ("--hosts -oProxyCommand=x", "is not a host name"),
        ("--hosts a;b", "is not a host name"),
        ("--hosts n[1-99999999999]", "limit of 65536 hosts"),
        ("--hosts a:2222", "looks like a port"),
        ("--hosts a:2,b:2 -n 5", "slots for 4"),
        ("--hosts a,b --exclude c", "matches no host"),
    ],
)
def test_bad_input_gets_one_error_and_starts_nothing(local, options, message):
    local.write("empty", "")
    local.write("typo.toml", '[[hosts]]\nname = "a"\nslot = 2\n')
    run = local.run(*options.split(), "touch", "ran", status=2)
    assert run.err.count(message) == 1
    assert all(line.startswith("trun: ") for line in run.err.splitlines())
    assert not run.out and not (local.folder / "ran").exists()
