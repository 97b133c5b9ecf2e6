"""An unchanged sync beside rsync, and how fast `status` and `logs` answer."""

import shutil
import subprocess
from functools import partial

from bench.measuring import medians, seconds_to_run
from support.lab import UID, Lab
from support.running import wait_until


def report(times):
    for name, seconds in times.items():
        print(f"{name:50}{seconds * 1000:8.0f} ms", flush=True)


def unchanged_sync(lab):
    for number in range(10000):
        lab.write(f"project/{number % 100}/{number}.py", f"# {number}\n" * 300)
    lab.cwd += "/project"
    timed = partial(partial, seconds_to_run, lab)
    sync = timed(lab.trun, "-H", lab.all, "--sync", "true")
    report({"the first sync of 10,000 files to 4 hosts": sync()})
    contenders = {
        "a job on 4 hosts": timed(lab.trun, "-H", lab.all, "true"),
        "the same with --sync, unchanged": sync,
        "rsync -a to one host, unchanged": timed("rsync", "-a", "./", "node1:copy/"),
    }
    plain, synced, rsync = (times := medians(contenders, 9)).values()
    report(times)
    print(f"--sync adds {(synced - plain) / rsync:.2f}x of rsync's time")


def answers(lab):
    lab.run("true")
    jobs = lab.head.home / ".local/state/trun/jobs"
    old = jobs / lab.status()["id"]
    for number in range(1000):
        shutil.copytree(old, jobs / f"{number:010}")
    subprocess.run(["chown", "-R", str(UID), jobs], check=True)
    run = lab.start("-H", lab.all, "-n", "2048", "sh", "-c", "seq 20; echo up >&2; exec sleep 600")
    wait_until(lambda: run.err.count("] up") == 2048, run.__str__)
    commands = ["status", "status last", "status last --json", "logs", "logs --tail 1"]
    timed = partial(partial, seconds_to_run, lab, lab.trun)
    print("With 2,048 ranks running and 1,000 old jobs:")
    report(medians({command: timed(*command.split()) for command in commands}, 7))
    lab.run("stop", "last")


if __name__ == "__main__":
    with Lab(4) as cluster:
        unchanged_sync(cluster)
        answers(cluster)
