"""Several programs as one job."""

import json
import re

import pytest
from support.gpus import with_gpus
from support.running import TORCH_BIN
from support.submitting import AWAIT, let_go, ready_lab

SERVER = """
import os, socket
with socket.create_server(("", int(os.environ["TRUN_SERVER_PORT"]))) as server:
    while True:
        server.accept()[0].sendall(b"served")
"""
CLIENT = """
import os, socket, time, trun
address = os.environ["TRUN_SERVER_ADDR"], int(os.environ["TRUN_SERVER_PORT"])
while (caller := socket.socket()).connect_ex(address):
    time.sleep(0.02)
with trun.Worker() as worker:
    print(caller.recv(9).decode(), os.environ["TRUN_ROLE"], worker.allgather_object(worker.rank))
"""
TORCH = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.all_reduce(total)
print("sum", int(total))
dist.destroy_process_group()
"""


@pytest.fixture
def lab(make_lab):
    return ready_lab(make_lab, 3)


def write_roles(lab, hosts, **roles):
    """A command that is one text is a shell script."""
    text = f'hosts = "{hosts}"\ngrace = 0\nhost-timeout = 3\n'
    for name, keys in roles.items():
        if isinstance(keys["command"], str):
            keys["command"] = ["sh", "-c", AWAIT + keys["command"]]
        text += f'[[roles]]\nname = "{name}"\n'
        text += "".join(
            f"{key.replace('_', '-')} = {json.dumps(value)}\n" for key, value in keys.items()
        )
    lab.write("project/trun.toml", text)


@pytest.mark.parametrize("command", [["run"], ["submit", "--follow"]])
def test_trainers_find_their_server_which_ends_with_them(lab, command):
    lab.write("project/serve.py", SERVER)
    lab.write("project/client.py", CLIENT)
    server = {"command": ["python3", "serve.py"], "service": True}
    write_roles(lab, "node[1-2]:2", server=server, trainer={"command": ["client.py"], "n": 3})
    run = lab.run(*command)
    hosts = ["node1", "node2", "node2"]
    expected = [f"[trainer {n} {host}] served trainer [0, 1, 2]" for n, host in enumerate(hosts)]
    shown = [line for line in run.lines if line != lab.status()["id"]]
    assert shown == expected == lab.run("logs").lines
    assert "role server: python3 serve.py" in run.err
    ranks = [(rank["role"], rank["state"]) for rank in lab.status()["ranks"]]
    assert ranks == [("server", "stopped")] + [("trainer", "succeeded")] * 3
    assert re.search(r"^trainer 2 +node2", lab.run("status", "last").out, re.M)
    lab.assert_clean()


def test_each_role_has_its_own_process_group(lab):
    lab.write("project/sum.py", TORCH)
    roles = {name: {"command": ["sum.py"], "n": n} for name, n in (("a", 2), ("b", 3))}
    write_roles(lab, "node[1-2]", **roles)
    run = lab.start(env={"PATH": f"{TORCH_BIN}:/usr/bin"}).expect(0, timeout=120)
    assert [line[1] + line[-1] for line in run.lines] == ["a2"] * 2 + ["b3"] * 3


def test_roles_get_gpus_and_hosts_of_their_own(lab):
    show = "echo $CUDA_VISIBLE_DEVICES/$LOCAL_RANK$X; trun barrier"
    large = {"command": show, "gpus_per_rank": 2, "select": ["name=node1"], "env": ["X=x"]}
    write_roles(lab, "node[1-2]", small={"command": show, "n": 3}, large=large)
    gpus = with_gpus(lab.shared, 3, libraries=())
    assert lab.run(*gpus).lines == [
        "[large 0 node1] 0,1/0x",
        "[small 0 node2] 0,1,2/0",
        "[small 1 node2] 0,1,2/1",
        "[small 2 node2] 0,1,2/2",
    ]
    write_roles(lab, "node1", one=large, two=large | {"command": "true"})
    assert "role two: the other roles leave it too few GPUs" in lab.run(*gpus, status=2).err


@pytest.mark.parametrize(("code", "status"), [(0, 1), (5, 5)])
def test_a_service_that_exits_early_fails_the_attempt(lab, code, status):
    server = {"command": f"exit {code}", "service": True}
    write_roles(lab, lab.all, trainer={"command": "await never", "n": 2}, server=server)
    run = lab.run("--max-restarts=1", status=status)
    assert run.err.count("server 0 on node3 ") == 2
    assert lab.status()["failure"]["host"] == "node3"


def test_waits_and_verdicts_name_the_role(lab):
    late = "[ $RANK = 1 ] && await never; trun barrier"
    write_roles(lab, "node1", first={"command": "true", "n": 2}, second={"command": late, "n": 2})
    run = lab.start("--barrier-warn=200ms", "--barrier-timeout=3s")
    run.wait_for("for second 1 on node1")
    lab.wait_for_words("for second 1", "status", "last")
    run.expect(124)
    assert lab.status()["failure"]["rank"] == 3


def test_a_lost_host_is_replaced_and_a_missing_program_is_named(lab):
    write_roles(lab, lab.all, a={"command": "await go"}, b={"command": "await go"})
    run = lab.start("--max-restarts=1", "--connect-timeout=2s").wait_for("at go", 2)
    lab[2].crash()
    run.wait_for("[b 0 node3] at go")
    let_go(lab, "go")
    assert "host node2 lost, with b 0" in run.expect(0).err
    write_roles(lab, "node1", a={"command": "await never"}, b={"command": ["nothing"]})
    assert "cannot find the program 'nothing'" in lab.run(status=127).err
    assert lab.run("--prefix=", "echo", "alone").out == "alone\n"
