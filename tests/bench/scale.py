"""What large jobs cost the launcher, on simulated hosts and on real ones."""

import re
import subprocess
import sys
import time
from functools import partial

from bench.measuring import medians
from support.lab import Lab
from support.running import BUILD, memory_mb, wait_until

# All hosts share this machine's cores, so each is far slower than a real one.
PATIENCE = ("--connect-timeout=120", "--host-timeout=120")
CPU_METER = """
import os, subprocess, sys
process = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(process.pid, 0)
print(usage.ru_utime + usage.ru_stime)
sys.exit(os.waitstatus_to_exitcode(status))
"""


def report_growth(title, seconds):
    (few, short), (many, long) = seconds.items()
    print(f"{title}: {short:.3f} s for {few} hosts, {long:.3f} s for {many}: {long / short:.1f}x")


def simulated():
    latest = {}

    def seconds(hosts):
        latest[hosts] = subprocess.check_output([BUILD / "tests/sim_scale", str(hosts)], text=True)
        return float(re.search(r"([\d.]+) s", latest[hosts])[1])

    times = medians({hosts: partial(seconds, hosts) for hosts in (1000, 10000)}, 5)
    print(*latest.values(), sep="", end="")
    report_growth("the simulated launcher", times)


def many_hosts():
    """The launcher's CPU time includes that of its helpers, such as `ssh -G`."""
    with Lab(200) as lab:

        def seconds(hosts):
            job = (lab.trun, "-H", f"node[1-{hosts}]", *PATIENCE, "trun", "barrier")
            return float(lab.spawn("python3", "-c", CPU_METER, *job).expect(0, 300).out)

        times = medians({hosts: partial(seconds, hosts) for hosts in (20, 200)}, 5)
        report_growth("the launcher's CPU for a barrier", times)
        lab.assert_clean()


def many_ranks():
    script = "trun barrier && echo through && exec sleep 600"
    with Lab(128) as lab:
        for hosts in ("localhost", lab.all):
            began = time.monotonic()
            job = (lab.trun, "-H", hosts, "-n", "2048", *PATIENCE)
            run = lab.spawn("prlimit", "--nofile=1024:", *job, "sh", "-c", script)
            wait_until(lambda run=run: run.out.count("through") == 2048, run.__str__, 300)
            took, memory = time.monotonic() - began, memory_mb(run.pid)
            print(f"2,048 ranks on {hosts}, through a barrier: {took:.1f} s, {memory:.0f} MB")
            run.process.terminate()
            run.expect(143)
            lab.assert_clean()


if __name__ == "__main__":
    parts = {"simulated": simulated, "hosts": many_hosts, "ranks": many_ranks}
    for name in sys.argv[1:] or parts:
        parts[name]()
        sys.stdout.flush()
