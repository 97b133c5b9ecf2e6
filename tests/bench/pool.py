"""The pool beside ProcessPoolExecutor, GNU parallel and Ray. Arguments choose among PARTS."""

import json
import statistics
import sys
from functools import partial

from bench.measuring import alternate, medians, seconds_to_run
from support.lab import Lab
from support.running import TOOLS

WORKERS = 4
# Each contender warms its workers up first, and prints its own rate.
EMPTY_TASKS = f"""
import subprocess, sys, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

def nothing(task):
    return None

def new_python(task):
    subprocess.run([sys.executable, "-c", "pass"], check=True)

def measure(run, count):
    list(run(range(count // 20)))
    began = time.perf_counter()
    assert list(run(range(count))) == [None] * count
    print(count / (time.perf_counter() - began))

if sys.argv[1] == "trun":
    import trun
    trun.run_pool(lambda pool: measure(pool.map, 100_000), nothing)
elif sys.argv[1] == "executor":
    with ProcessPoolExecutor({WORKERS}) as pool:
        measure(lambda tasks: pool.map(nothing, tasks), 10_000)
else:
    with ThreadPoolExecutor({WORKERS}) as pool:
        measure(lambda tasks: pool.map(new_python, tasks), 100)
"""
ROUND = """
import json, os, time, trun

def bytes_sent():
    (line,) = (line for line in open("/proc/net/dev") if "eth0:" in line)
    return int(line.split(":")[1].split()[8])

def main(pool):
    model = os.urandom(10_000_000)
    rounds = []
    for _ in range(6):
        began, before = time.perf_counter(), bytes_sent()
        assert pool.map(range(100), keys=range(100), shared=model) == [len(model)] * 100
        rounds.append((time.perf_counter() - began, bytes_sent() - before))
    print(json.dumps(rounds[1:]))

trun.run_pool(main, lambda task: len(task.shared))
"""
# Each client gets the model, and returns an array of its size.
CLIENTS = f"""
import os, statistics, sys, time, numpy

def train(model):
    return model + 1

def measure(run_round):
    model, seconds = numpy.zeros(250_000, "float32"), []
    for _ in range(12):
        began = time.perf_counter()
        results = run_round(model)
        assert len(results) == 100 and all(each[-1] == model[-1] + 1 for each in results)
        seconds.append(time.perf_counter() - began)
        model = sum(results) / 100
        del results
    print(statistics.median(seconds[2:]))

if sys.argv[1] == "trun":
    import trun
    def main(pool):
        measure(lambda model: pool.map(range(100), keys=range(100), shared=model))
    trun.run_pool(main, lambda task: train(task.shared))
else:
    os.environ.update(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0")
    import ray
    ray.init(num_cpus={WORKERS}, include_dashboard=False, _node_ip_address="127.0.0.1")

    @ray.remote
    class Client:
        def train(self, model):
            return train(model)

    actors = [Client.remote() for _ in range({WORKERS})]
    def with_ray(model):
        stored = ray.put(model)
        return ray.get([actors[at % {WORKERS}].train.remote(stored) for at in range(100)])
    measure(with_ray)
"""
MEMORY = """
import re, trun

def main(pool):
    for count, _ in enumerate(pool.imap(iter(range(1_000_000))), 1):
        if count in (100_000, 1_000_000):
            print(re.search(r"VmHWM:\\s+(\\d+)", open("/proc/self/status").read())[1])

trun.run_pool(main, lambda task: task.payload)
"""


def report(title, rates):
    print(title)
    for name, rate in rates.items():
        ratio = "" if name == "trun" else f"   trun runs {rates['trun'] / rate:.1f}x"
        print(f"  {name:28}{rate:10.0f} tasks/s{ratio}", flush=True)


def python(lab):
    lab.write("empty.py", EMPTY_TASKS)

    def rate(*command):
        return lambda: float(lab.spawn(*command).expect(0).out)

    contenders = {
        "trun": rate(lab.trun, "pool", "-H", "node[1-2]", f"-n{WORKERS}", "empty.py", "trun"),
        "ProcessPoolExecutor": rate("python3", "empty.py", "executor"),
        "a new Python for each": rate("python3", "empty.py", "processes"),
    }
    report(f"Empty Python tasks, {WORKERS} workers (trun's on 2 hosts)", medians(contenders, 5))


def command_rate(lab, count, *command):
    """From launch to exit, with `count` lines on stdin."""
    lab.write("lines", "".join(f"{number}\n" for number in range(count)))
    return count / seconds_to_run(lab, "sh", "-c", 'exec "$@" <lines', "sh", *command)


def local(lab):
    rate = partial(partial, command_rate, lab, 2000)
    contenders = {
        "trun": rate(lab.trun, "pool", "--tasks", "-", "/bin/true", "{}"),
        "GNU parallel": rate("parallel", "--will-cite", "/bin/true", "{}"),
        "xargs -P, keeping no results": rate("xargs", "-P2", "-n1", "/bin/true"),
    }
    report("2,000 times /bin/true here, launch included", medians(contenders, 3))


def remote(lab):
    logins = ",".join(f"2/{node.name}" for node in lab.nodes)
    rate = partial(partial, command_rate, lab, 100)
    contenders = {
        "trun": rate(lab.trun, "pool", "-H", lab.all, "-n8", "--tasks", "-", "/bin/true", "{}"),
        "parallel --sshlogin": rate("parallel", "--will-cite", "-S", logins, "/bin/true", "{}"),
    }
    report("100 times /bin/true on 4 hosts, launch included", medians(contenders, 2))


def model(lab):
    lab.write("round.py", ROUND)

    def rounds():
        return json.loads(lab.run("pool", "-H", lab.all, "-n8", "round.py").out)

    seconds, sent = zip(*alternate({"trun": rounds}, 1)["trun"][0])
    print("A round of 100 clients with a 10 MB model, 8 workers on 4 hosts")
    print(f"  {statistics.median(seconds) * 1000:.0f} ms; {statistics.median(sent) / 1e6:.1f} MB")
    print("  left the driver's host, for the 6 workers on the others")


def clients(lab):
    lab.write("clients.py", CLIENTS)
    program = (TOOLS / "peers/bin/python", "clients.py")

    def seconds(*command):
        return lambda: float(lab.spawn(*command).expect(0, 300).out.split()[-1])

    found = medians(
        {
            "trun": seconds(lab.trun, "pool", f"-n{WORKERS}", *program, "trun"),
            "Ray": seconds(*program, "ray"),
        },
        3,
    )
    print(f"A round of 100 clients that each get and return 1 MB, on {WORKERS} local workers")
    ours, theirs = found.values()
    print(f"  trun {ours * 1000:.0f} ms, Ray's actors {theirs * 1000:.0f} ms: {ours / theirs:.2f}")


def memory(lab):
    lab.write("memory.py", MEMORY)
    early, late = lab.run("pool", "-H", "node[1-2]", f"-n{WORKERS}", "memory.py").out.split()
    print("The driver's peak memory through imap")
    print(f"  100,000 tasks: {int(early) / 1024:.1f} MB; 1,000,000: {int(late) / 1024:.1f} MB")


PARTS = {part.__name__: part for part in (python, local, remote, model, clients, memory)}

if __name__ == "__main__":
    with Lab(4) as cluster:
        for name in sys.argv[1:] or PARTS:
            PARTS[name](cluster)
