"""The queue, and trun exec beside pdsh: tests/bench/run.sh sharing [PART...]"""

import contextlib
import statistics
import sys
import time
from pathlib import Path

from bench.measuring import medians, seconds_to_run
from support.gpus import with_gpus
from support.lab import Lab
from support.submitting import ready_lab

JOBS = 100
IDLE_SECONDS = 30
# The first jobs wait for a lock, which costs no CPU time.
TASK = """
exec 9>>$0/$TRUN_HOST.gpu; flock -n 9 || touch $0/booked-twice
echo began $(date +%s.%N) >>$0/$TRUN_HOST.times
flock -s $0/gate sleep 0.3
echo ended $(date +%s.%N) >>$0/$TRUN_HOST.times
"""


def cpu_seconds(host):
    """Counts each live process, and the children that it has reaped."""
    total = 0
    for pid in host.pids():
        with contextlib.suppress(OSError):
            children = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[13:15]
            threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
            total += sum(int(each.read_text().split()[0]) for each in threads) / 1e9
            total += sum(map(int, children)) / 100
    return total


def queue():
    with Lab(4) as lab:
        ready_lab(lambda _: lab, 4)
        gate = lab.spawn("flock", lab.shared / "gate", "sh", "-c", "echo shut; cat", stdin=-1)
        gate.wait_for("shut")
        job = ["-H", lab.all, "-n1", *with_gpus(lab.shared, 1, libraries=())]
        began = time.monotonic()
        for _ in range(JOBS):
            lab.run("submit", *job, "sh", "-c", TASK, lab.shared)
        print(f"{JOBS} submits: {(time.monotonic() - began) / JOBS:.2f} s each")
        before = [cpu_seconds(node) for node in lab.nodes]
        time.sleep(IDLE_SECONDS)
        shares = [(cpu_seconds(node) - was) / IDLE_SECONDS for node, was in zip(lab.nodes, before)]
        print("While they wait, of a core: " + ", ".join(f"{share:.1%}" for share in shares))
        gate.process.stdin.close()
        lab.start("wait").expect(0, timeout=900)
        gaps = []
        for path in lab.shared.glob("*.times"):
            times = [float(line.split()[1]) for line in path.read_text().splitlines()]
            gaps += [start - end for end, start in zip(times[1::2], times[2::2])]
        print(f"From a job's end to the next one's rank: {statistics.median(gaps):.2f} s,")
        print(f"  at most {max(gaps):.2f} s, in {len(gaps)} turns")
        assert not (lab.shared / "booked-twice").exists()


def execute():
    with Lab(16) as lab:
        pdsh = ["pdsh", "-R", "ssh", "-w", lab.all, "true"]
        same = {"PDSH_SSH_ARGS_APPEND": "-oKexAlgorithms=curve25519-sha256"}
        took = medians(
            {
                "trun": lambda: seconds_to_run(lab, lab.trun, "exec", "-H", lab.all, "true"),
                "pdsh": lambda: seconds_to_run(lab, *pdsh),
                "pdsh, same key exchange": lambda: seconds_to_run(lab, *pdsh, env=same),
            },
            rounds=11,
        )
        for name, seconds in took.items():
            print(f"{name}: {seconds * 1000:.0f} ms, ratio {took['trun'] / seconds:.2f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["queue", "execute"]:
        globals()[part]()
