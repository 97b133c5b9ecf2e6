"""How fast faults are handled beside the peers, and a DDP run that is hit by many."""

import os
import random
import re
import signal
import statistics
import sys
import time
from pathlib import Path

from bench.measuring import alternate
from support.gpus import PYTHON
from support.lab import Lab
from support.running import TORCH_BIN, wait_until

PEER_PATIENCE = 10
# The last rank fails once all run. Each says when it started, and the failing one when it failed.
FAILING = """#!/bin/sh
rank=${RANK:-${PMI_RANK:-$OMPI_COMM_WORLD_RANK}}
echo "up $(date +%s.%N)"
[ "${TORCHELASTIC_RESTART_COUNT:-0}" = 0 ] || exit 0
[ $rank = 3 ] || exec sleep 600
sleep 1; echo "failed $(date +%s.%N)"; exit 3
"""


def times_in(run, word):
    return [float(time) for time in re.findall(rf"{word} ([\d.]+)", run.out)]


def failure_and_restart(lab):
    program = lab.shared / "failing"
    program.write_text(FAILING)
    program.chmod(0o755)
    hosts = ",".join(node.name for node in lab.nodes)

    def to_exit(*command):
        run = lab.spawn(*command, program)
        deadline = time.time() + PEER_PATIENCE
        while run.process.poll() is None and time.time() < deadline:
            time.sleep(0.002)
        ended = time.time() if run.process.poll() is not None else float("inf")
        run.process.terminate()
        return ended - times_in(run, "failed")[0]

    def to_restart(*command):
        run = lab.spawn(*command, program).expect(0)
        return max(times_in(run, "up")) - times_in(run, "failed")[0]

    torchrun = [TORCH_BIN / "torchrun", "--standalone", "--nproc-per-node=4", "--no-python"]
    contenders = {
        "failure to exit: trun": lambda: to_exit(lab.trun, "-H", hosts),
        "failure to exit: Open MPI": lambda: to_exit(
            "mpirun.openmpi", "--bind-to", "none", "-H", hosts
        ),
        "failure to exit: Hydra": lambda: to_exit("mpiexec.hydra", "-hosts", hosts),
        "failure to restart: trun": lambda: to_restart(lab.trun, "-H", hosts, "--max-restarts=1"),
        "failure to restart: torchrun, on one host": lambda: to_restart(
            *torchrun, "--max-restarts=1"
        ),
    }
    for name, each in alternate(contenders, 3).items():
        print(f"{name:45}{statistics.median(each):7.3f} s", flush=True)


def cut_link(lab):
    stubborn = "trap '' TERM; echo pid $$; while :; do sleep 1; done"
    run = lab.start("-H", lab.all, "--host-timeout=5", "--grace=2", "sh", "-c", stubborn)
    run.pids(4)
    lab[4].cut()
    began = time.monotonic()
    run.wait_for("host node4 lost")
    reported = time.monotonic() - began
    wait_until(lambda: not lab[4].job_processes(), "node4 to be clean")
    print(f"cut link, timeout 5 s and grace 2 s: reported in {reported:.1f} s,", end=" ")
    print(f"the host clean in {time.monotonic() - began:.1f} s", flush=True)
    run.expect(125)
    lab[4].heal()


def training_under_fire(lab):
    lab.write("train.py", Path(__file__).with_name("checkpointed_ddp.py").read_text())
    options = ["-H", lab.all, "--max-restarts=11", "--host-timeout=5", "--grace=1", PYTHON]
    calm = lab.start(*options, "train.py", lab.shared / "calm").expect(0, 300)
    run = lab.start(*options, "train.py", lab.shared / "hit")
    dice = random.Random(1)
    for attempt in range(11):
        run.wait_for(f"attempt {attempt} trains", 4)
        time.sleep(dice.uniform(0.1, 0.5))
        if attempt == 5:
            lab[3].crash()
            run.wait_for("host node3 lost")
            lab[3].recover()
        else:
            os.kill(dice.choice(lab.status()["ranks"])["pid"], signal.SIGKILL)
    weights = {*re.findall(r"weights (\w+)", calm.out + run.expect(0, 300).out)}
    print(
        f"DDP after 10 kills and a crash: {len(weights)} distinct set of final weights", flush=True
    )
    assert len(weights) == 1 and lab.status()["attempt"] == 11


if __name__ == "__main__":
    parts = {"speed": failure_and_restart, "cut": cut_link, "training": training_under_fire}
    for name in sys.argv[1:] or parts:
        with Lab(4) as cluster:
            parts[name](cluster)
