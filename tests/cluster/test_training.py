"""The main job, whole."""

from pathlib import Path

import pytest
from support.running import TORCH_BIN


def test_ddp_trains_on_four_bare_hosts(make_lab):
    lab = make_lab(4)
    for number, node in enumerate(lab.nodes):
        node.set_etc("hosts", f"127.0.0.1 localhost\n127.0.1.1 {node.name}\n")
        node.as_root(
            f"ip link set eth0 down; ip link set eth0 name enp{number}\n"
            f"ip link set enp{number} up\n"
            "ip link add docker0 type bridge; ip addr add 172.17.0.1/16 dev docker0\n"
            "ip link set docker0 up"
        )
    lab.write("project/train.py", Path(__file__).with_name("ddp_train.py").read_text(), 0o644)
    lab.write("project/hosts.toml", '[[hosts]]\nname = "node[1-4]"\n')
    lab.cwd += "/project"
    env = {"PATH": f"{TORCH_BIN}:/usr/bin:/bin"}
    run = lab.start("--hosts", "hosts.toml", "python", "train.py", env=env).expect(0, timeout=300)
    assert run.lines == [f"[{r} node{r + 1}] weights [0.0, 1.0, 2.0, 3.0]" for r in range(4)]
    lab.assert_clean()


def test_twenty_jobs_at_once_on_bare_hosts(lab):
    script = """#!/usr/bin/python3
import os, socket, subprocess
if os.environ["RANK"] == "0":
    server = socket.create_server(("", int(os.environ["MASTER_PORT"])))
job = os.environ["TRUN_JOB_ID"].encode()
assert subprocess.run(["trun", "broadcast"], input=job, stdout=subprocess.PIPE).stdout == job
subprocess.run(["trun", "barrier"], check=True)
"""
    lab.write("job", script)
    for run in [
        lab.start("-H", lab.all, "--connect-timeout=60", "--store=rank0", "./job")
        for _ in range(20)
    ]:
        run.expect(0, timeout=120)
    assert len(list(lab[1].tmp.glob(".trun-*/*"))) == 1
    lab.assert_clean()


@pytest.mark.parametrize("template", ["torch", "loader"])
def test_a_template_leaves_no_thread_of_gloo_that_could_abort_its_exit(local, template):
    local.run("init", template)
    script = (local.folder / "train.py").read_text()
    list_threads = 'os.system(f"sed s/^/{moment}:/ /proc/{os.getpid()}/task/*/comm")'
    script = script.replace("dist.barrier()", f"dist.barrier(); moment = 'before'; {list_threads}")
    local.write("train.py", f"{script}moment = 'after'; {list_threads}")
    out = local.run("-n2", "train.py", env={"PATH": f"{TORCH_BIN}:/usr/bin:/bin"}).out
    assert "before:pt_gloo_runloop" in out and "after:python" in out
    assert "after:pt_gloo_runloop" not in out
