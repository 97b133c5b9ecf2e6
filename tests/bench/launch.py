"""Launch time, output throughput and memory, beside MPICH's Hydra and Open MPI."""

import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path

from bench.measuring import medians, seconds_to_run
from support.lab import Lab
from support.running import memory_mb, parent_of

SAME_KEY_EXCHANGE = {"HYDRA_LAUNCHER_EXTRA_ARGS": "-o KexAlgorithms=curve25519-sha256"}
# This is the floor of a local job: launcher, agent, keeper and ranks start, and do nothing.
BARE_START = """
for _ in 1 2 3; do "$0" --version; done
left=$1
while [ $((left -= 1)) -ge 0 ]; do /bin/true & done
wait
"""
LINE = "x" * 99
FLOOD_BYTES_PER_RANK = 50_000_000


def report(title, times):
    print(title)
    for name, seconds in times.items():
        ratio = "" if name == "trun" else f"   trun takes {times['trun'] / seconds:.2f}x"
        print(f"  {name:28}{seconds * 1000:9.1f} ms{ratio}", flush=True)


def launch_times(lab):
    timed = partial(partial, seconds_to_run, lab)
    hydra = ("mpiexec.hydra", "-hosts", ",".join(node.name for node in lab.nodes), "/bin/true")
    contenders = {
        "trun": timed(lab.trun, "-H", lab.all, "/bin/true"),
        "Hydra": timed(*hydra),
        "Hydra, same key exchange": timed(*hydra, env=SAME_KEY_EXCHANGE),
    }
    report(f"/bin/true on {len(lab.nodes)} hosts", medians(contenders, 21))
    for ranks in ("8", "256"):
        contenders = {
            "trun": timed(lab.trun, "-n", ranks, "/bin/true"),
            "Hydra": timed("mpiexec.hydra", "-n", ranks, "/bin/true"),
            "only starting the processes": timed("sh", "-c", BARE_START, lab.trun, ranks),
        }
        report(f"/bin/true as {ranks} local ranks", medians(contenders, 21))


def throughput(lab):
    hosts = ",".join(f"{node.name}:2" for node in lab.nodes[:4])
    flood = ("sh", "-c", f"yes {LINE} | head -c {FLOOD_BYTES_PER_RANK}")
    commands = {
        "trun": (lab.trun, "-H", hosts),
        "Hydra": ("mpiexec.hydra", "-prepend-rank", "-hosts", hosts, "-n", "8"),
        "Open MPI": ("mpirun.openmpi", "--tag-output", "--bind-to", "none", "-H", hosts, "-n", "8"),
    }

    def timed(command):
        shutil.rmtree(lab.head.home / ".local/state", ignore_errors=True)  # The last run's logs.
        return seconds_to_run(lab, *command, *flood)

    print("400 MB of tagged lines from 4 hosts of 2 ranks, into a pipe")
    times = medians({name: partial(timed, command) for name, command in commands.items()}, 5)
    whole = re.compile(rb"\[[^]]*\]( |<stdout>:)x{99}\n")
    for name, seconds in times.items():
        lines = lab.spawn(*commands[name], *flood, stdout=subprocess.PIPE).process.stdout
        torn = 8 * FLOOD_BYTES_PER_RANK // 100 - sum(1 for line in lines if whole.fullmatch(line))
        rate = 8 * FLOOD_BYTES_PER_RANK / seconds / 1e6
        ratio = seconds / times["trun"]
        print(f"  {name:10}{rate:6.0f} MB/s{torn:9} lines torn or lost   trun moves {ratio:.1f}x")

    script = f"{flood[2]}; trun barrier; echo pid $$ >&2; exec sleep 600"
    run = lab.start("-H", hosts, "sh", "-c", script, stdout=subprocess.DEVNULL)
    run.wait_for("pid ", 8)
    print(f"  the launcher's peak memory: {memory_mb(run.pid):.1f} MB")
    run.process.terminate()
    run.expect(143)


def idle_agent(lab):
    run = lab.start("-H", "node1:8", "sh", "-c", "echo pid $$; exec sleep 600")
    keeper = parent_of(run.pids(8)[0])
    processes = {"agent": parent_of(keeper), "keeper": keeper}

    def cpu_seconds(pid):
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9

    before = {name: cpu_seconds(pid) for name, pid in processes.items()}
    time.sleep(15)
    print("8 idle ranks, over 15 s")
    for name, pid in processes.items():
        share = (cpu_seconds(pid) - before[name]) / 15
        print(f"  {name:8}{memory_mb(pid, 'VmRSS'):5.1f} MB, {share:.4%} of a core")
    run.process.terminate()
    run.expect(143)


if __name__ == "__main__":
    with Lab(16) as cluster:
        launch_times(cluster)
        throughput(cluster)
        idle_agent(cluster)
