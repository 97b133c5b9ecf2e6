import os
import re
import signal
from pathlib import Path

import pytest
from support.gpus import PYTHON, with_gpus
from support.running import BUILD, ROOT

CONFORMANCE = (ROOT / "tests/python/conformance.py").read_text()

STEPS = """
import array, os, time, trun
w = trun.Worker()
print("pid", os.getpid())
data = array.array("f", [0] * 300000)
while not w.consensus(os.path.exists(os.environ["GO"]), reduce=any):
    w.allreduce(data)
"""
STRANGER = """
import os, socket, sys, time
held = [socket.create_connection(("node2", int(sys.argv[1]))) for _ in range(20)]
for each in held[:10]:
    each.send(os.urandom(5000))
print("calling")
time.sleep(600)
"""


def test_uneven_hosts_conform(make_lab):
    lab = make_lab(3)
    lab.write("conformance.py", CONFORMANCE)
    for hosts, ranks in (("node[1-3]", 3), ("node1:2,node2:2", 4), ("node1:3,node2:1,node3:2", 6)):
        run = lab.start("-H", hosts, PYTHON, "conformance.py", "cpu").expect(0, 180)
        assert run.out.count("conforms") == ranks
    lab.assert_clean()


def test_nccl_across_hosts(lab):
    run = lab.run("bench", "allreduce", "-H", lab.all, "-e", "1K", *with_gpus(lab.shared, 2))
    assert "4 ranks on the nccl back end" in run.out and "node2 device  1 Stand-in GPU" in run.out


def test_nccl_is_found_among_pip_packages(lab):
    lab[1].as_root("mount --bind /dev/null /etc/ld.so.cache")  # Hides this machine's own NCCL.
    bench = ["bench", "allreduce", "-H", "node1", "-e", "8", "--json"]
    bench += with_gpus(lab.shared, 2, ["libcuda.so.1"])
    assert "node1: no NCCL" in lab.run(*bench, status=125).err
    lab[1].write("site/nvidia/nccl/lib/libnccl.so.2", (BUILD / "tests/libnccl.so.2").read_bytes())
    assert lab.run(*bench, "-x", "PYTHONPATH=/home/lab/site").json()["backend"] == "nccl"


def test_strangers_are_dropped_and_a_kill_leaves_no_shared_memory(lab):
    lab.write("steps.py", STEPS)
    run = lab.start("-H", "node1:2,node2:2", "-x", f"GO={lab.shared}/go", "steps.py")
    run.pids(4)
    ports = re.findall(rf"{lab[2].address}:(\d+) ", lab[2].as_root("ss -ltn"))
    assert len(ports) == 2
    for port in ports:
        lab.spawn("python3", "-u", "-c", STRANGER, port).wait_for("calling")
    (lab.shared / "go").touch()
    run.expect(0)
    run = lab.start("-H", "node1:2,node2:2", "-x", "GO=/never", "steps.py")
    pids = run.pids(4)
    lab[2].as_root(f"kill -KILL {pids[3]}")
    run.expect(137)
    assert lab.status()["failure"]["rank"] == 3
    assert not any(node.leftovers() for node in lab.nodes)


def test_pairs_name_the_slow_host_and_no_other(make_lab):
    lab = make_lab(4)
    lab[3].as_root("tc qdisc add dev eth0 root tbf rate 100mbit burst 64k latency 50ms")
    report = lab.run("bench", "allreduce", "-H", lab.all, "--pairs", "--json").json()
    assert report["slow_hosts"] == ["node3"] and len(report["pairs"]) == 12
    table = lab.run("bench", "allreduce", "-H", lab.all, "--pairs", "-e", "1M").out
    assert re.findall(r"(\w+) is slow with every host", table) == ["node3"]


@pytest.mark.parametrize("calls", [3, 40, 200])
def test_a_rank_that_freezes_inside_an_allreduce_is_named_alone(make_lab, calls):
    lab = make_lab(3)
    code = f"""import array, itertools, os, trun
w = trun.Worker()
values = array.array("f", [0] * 50000)
for step in itertools.count():
    w.allreduce(values, timeout=3)
    if w.rank == 4 and step == {calls}: print("pid", os.getpid())"""
    run = lab.start("-H", "node[1-3]:2", "--grace=0", "python3", "-c", code)
    os.kill(run.pids(1)[0], signal.SIGSTOP)
    run.expect(124)
    failure = lab.status()["failure"]
    assert failure["rank"] == 4 and "for rank 4 on node3" in failure["reason"].splitlines()[0]


def test_links_between_near_hosts_are_not_paced(lab):
    if not Path("/proc/sys/net/ipv4/tcp_congestion_control").read_text().startswith("bbr"):
        pytest.skip("this machine does not use BBR")
    script = """import array, os, trun
with trun.Worker() as w:
    w.allreduce(array.array("f", [0] * 300000))
    os.system("ss --tcp --info")
    w.barrier()"""
    assert " reno " in lab.run("-H", "node[1-2]:2", "python3", "-c", script).out
