"""torchrun's command lines, PyTorch's store, and binding."""

import os
import shlex
import socket

import pytest
from support.gpus import PYTHON
from support.running import ROOT

SHOW = "import os, sys; print(*(os.environ[name] for name in sys.argv[1:]))"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return str(server.getsockname()[1])


def test_a_command_line_of_torchrun(local):
    local.write("pkg/show.py", SHOW)
    port = free_port()
    line = f"--standalone --nnodes=1 --nproc_per_node 3 --master_port={port} --log_dir logs "
    line += "--local-ranks-filter=0,2 --max_restarts 2 --role w -m pkg.show MASTER_PORT ROLE_NAME"
    run = local.run(*line.split())
    assert run.lines == [f"[{rank} localhost] {port} w" for rank in (0, 2)] and run.err == ""
    (hidden,) = local.folder.glob("logs/*/attempt_0/1/stdout.log")
    assert hidden.read_text() == f"{port} w\n"


def test_counts_in_words(local):
    gpus = {"PATH": f"{ROOT}/tests/stand_ins:/usr/bin:/bin", "STAND_IN_GPUS": "5"}
    cores = len(os.sched_getaffinity(0))
    for word, env, count in [
        ("gpu", gpus, 5),
        ("auto", gpus, 5),
        ("cpu", gpus, cores),
        ("auto", {}, cores),
    ]:
        assert len(local.run("--nproc-per-node", word, "echo", env=env).lines) == count
    assert "has no GPU" in local.run("--nproc-per-node=gpu", "true", status=2).err
    assert len(local.run("-np", "3", "echo").lines) == 3


@pytest.mark.parametrize(
    ("flags", "added"),
    [
        ("--nnodes=2 --node_rank=0 --master_addr=10.0.0.1", "--hosts HOST1,HOST2 "),
        ("--nnodes 2", "--hosts HOST1,HOST2 "),
        ("--rdzv-backend c10d --rdzv-endpoint head:29400", "--hosts HOST1,HOST2 "),
        ("-r 3", ""),
        ("--tee=3", ""),
    ],
)
def test_a_flag_without_meaning_gets_the_command_to_use(local, flags, added):
    run = local.run(*flags.split(), "--nproc_per_node=2", "echo", "it's", status=2)
    suggested = shlex.split(run.err.splitlines()[-1].removeprefix("trun:"))
    assert suggested == f"trun {added}--nproc-per-node 2 echo it's".split() and run.out == ""


def test_a_harmless_flag_is_pointed_out(local):
    run = local.run("--node-rank=0", "--rdzv_endpoint=localhost:0", "echo", "hi")
    assert run.out == "hi\n" and run.err.count("has no effect") == 2 and "trun echo hi" in run.err


def test_a_taken_port_is_named(local):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = str(server.getsockname()[1])
        assert (
            f":{port}: address already" in local.run("--master-port", port, "true", status=125).err
        )


def test_the_store_answers_as_pytorchs_own(local):
    run = local.run(PYTHON, str(ROOT / "tests/python/store_calls.py"))
    assert int(run.out.split()[0]) > 2000


def test_the_store_is_empty_on_each_attempt_and_names_the_absent(local):
    code = """import os, sys, time
if os.environ["RANK"] == "1":
    while not os.path.exists("go"): time.sleep(0.02)
import torch.distributed as dist
os.environ["MASTER_ADDR"] = "localhost"
dist.init_process_group("gloo")
store = dist.distributed_c10d._get_default_store()
print(store.check(["old"]))
dist.barrier()
store.set("old", "1")
dist.barrier()
os._exit(os.environ["TRUN_ATTEMPT"] == "0")"""
    options = [
        "-n",
        "2",
        "--max-restarts=1",
        "--barrier-warn=1s",
        "--prefix=",
        "--master-port",
        free_port(),
    ]
    run = local.start(*options, PYTHON, "-c", code).wait_for("init_process_group has waited")
    local.wait_for_status(lambda job: job["waiting"] and job["waiting"]["missing"] == [1])
    local.write("go", "")
    assert run.expect(0).lines == ["False"] * 4


def test_rank_0_may_serve_the_store(local):
    code = "import os, socket; socket.create_server(('', int(os.environ['MASTER_PORT'])))"
    assert "in use" in local.run("python3", "-c", code, status=1).err
    local.run("--store=rank0", "python3", "-c", code)


def test_binding(local):
    def cpus(*options):
        code = "import os; print(*sorted(os.sched_getaffinity(0)))"
        run = local.run("-n", "2", "--prefix=", *options, "python3", "-c", code)
        return [set(map(int, line.split())) for line in run.lines]

    allowed = os.sched_getaffinity(0)
    assert cpus() == cpus("--bind=none") == [allowed] * 2
    assert all(own and own <= allowed for own in cpus("--bind=numa"))
    first, second = cpus("--bind=core")
    assert first and second and (first.isdisjoint(second) or len(allowed) == 1)
