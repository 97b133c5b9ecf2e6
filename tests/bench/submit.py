"""A submitted job's barriers, its takeover and its status: tests/bench/run.sh submit"""

import re
import statistics
import time

from bench.measuring import medians, seconds_to_run
from support.lab import Lab
from support.submitting import ready_lab

# ssh's ProxyCommand: it passes bytes to a host's sshd, 50 ms late in each direction.
RELAY = """
import os, queue, socket, sys, threading, time
server = socket.create_connection((sys.argv[1], 22))
server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
def deliver(pending, write):
    while True:
        due, data = pending.get()
        time.sleep(max(0, due - time.monotonic()))
        write(data) if data else os._exit(0)
def carry(read, write):
    pending, data = queue.Queue(), True
    threading.Thread(target=deliver, args=(pending, write)).start()
    while data:
        data = read(65536)
        pending.put((time.monotonic() + 0.05, data))
threading.Thread(target=carry, args=(server.recv, open(1, "wb", buffering=0).write)).start()
carry(lambda size: os.read(0, size), server.sendall)
"""
BARRIERS = """
import statistics, sys, time, trun
with trun.Worker() as worker:
    time.sleep(2)  # The launch machine's sessions have ended by then.
    times = []
    for _ in range(int(sys.argv[1])):
        began = time.perf_counter()
        worker.barrier()
        times.append(time.perf_counter() - began)
    if worker.rank == 0:
        print("barrier", statistics.mean(times))
"""
HOST_TIMEOUT, GRACE = 5, 2


def barriers(lab):
    script = lab.shared / "barriers.py"
    script.write_text(BARRIERS)
    lab.write("relay.py", RELAY)
    lab.write(".ssh/config", "ProxyCommand python3 ~/relay.py %h\n", 0o600)
    job = ["-H", lab.all, "--workdir=/", script]

    def seconds_in(run):
        return float(re.search(r"barrier (\S+)", run.out)[1])

    def submitted():
        job_id = lab.run("submit", *job, "3000").out.strip()
        time.sleep(5)  # A poll would take CPU time from the ranks.
        return seconds_in(lab.run("logs", "--follow", job_id))

    took = medians(
        {
            "submitted": submitted,
            "on a host": lambda: seconds_in(
                lab.spawn("ssh", "node1", lab.trun, *job, "3000").expect(0)
            ),
            "from afar": lambda: seconds_in(lab.run(*job, "10")),
        },
        rounds=5,
    )
    print("A barrier: " + ", ".join(f"{name} {each * 1000:.3f} ms" for name, each in took.items()))
    print(f"  ratio {took['submitted'] / took['on a host']:.2f}")
    (lab.head.home / ".ssh/config").unlink()


def status(lab):
    job = lab.run("submit", "-H", lab.all, "sleep", "600").out.strip()
    quick = ["ssh", "-oKexAlgorithms=curve25519-sha256", "node1", "true"]
    commands = {
        "status": [lab.trun, "status", job],
        "ssh": ["ssh", "node1", "true"],
        "ssh, same key exchange": quick,
    }
    took = medians(
        {name: lambda c=each: seconds_to_run(lab, *c) for name, each in commands.items()}, 15
    )
    for name, seconds in took.items():
        print(f"{name}: {seconds * 1000:.0f} ms, ratio {took['status'] / seconds:.2f}")
    lab.run("stop", job)


def takeover(lab):
    limits = [f"--host-timeout={HOST_TIMEOUT}", f"--grace={GRACE}", "--max-restarts=1"]
    times = []
    for _ in range(5):
        script = "[ $TRUN_ATTEMPT = 0 ] && exec sleep 600; date +%s.%N"
        lab.run("submit", "-H", lab.all, "-n2", *limits, "sh", "-c", script)
        time.sleep(1)
        died = time.time()
        lab[1].crash()
        lab.run("wait", "last")
        times.append(max(float(line.split()[-1]) for line in lab.run("logs").lines) - died)
        lab[1].recover()
    print(f"From the head's death to running ranks: {statistics.median(times):.2f} s,")
    print(f"  at most {max(times):.2f} s; --host-timeout and grace are {HOST_TIMEOUT + GRACE} s")


if __name__ == "__main__":
    with Lab(3) as made:
        ready_lab(lambda _: made, 3, keys_on_hosts=True)
        made.run("-H", made.all, "true")
        for part in (barriers, status, takeover):
            part(made)
