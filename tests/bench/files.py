"""Sending an environment and pulling results, beside rsync: tests/bench/run.sh files [PART...]"""

import shutil
import subprocess
import sys

from bench.measuring import medians, seconds_to_run
from support.lab import Lab
from support.running import TOOLS, TORCH_BIN, memory_mb

PREFIX = TORCH_BIN.parent
ACTIVE = {"CONDA_PREFIX": str(PREFIX), "PATH": f"{TORCH_BIN}:/usr/bin:/bin"}
RSYNC_TO_ALL = f"for n in 1 2 3 4; do rsync -az {PREFIX}/ node$n:env/ & done; wait"


def compare(what, ours, peer, theirs):
    print(f"{what}: {ours:.2f} s, {peer} {theirs:.2f} s, ratio {ours / theirs:.2f}", flush=True)


def environment():
    packed = subprocess.check_output(f"tar -cC {PREFIX} . | zstd -3 | wc -c", shell=True)
    with Lab(4) as lab:
        for node in lab.nodes:
            node.hide(TOOLS)
        plain = [lab.trun, "-qH", lab.all, "true"]
        sending = [lab.trun, "-qH", lab.all, "--sync-python", "true"]
        seconds_to_run(lab, *plain)
        lab.head.throttle("100mbit")
        sent = []

        def first_time(folder, *command):
            for node in lab.nodes:
                shutil.rmtree(node.home / folder, ignore_errors=True)
            shutil.rmtree(lab.head.home / ".cache", ignore_errors=True)
            before = lab.head.bytes_sent()
            seconds = seconds_to_run(lab, *command, env=ACTIVE)
            sent.append((lab.head.bytes_sent() - before) / int(packed))
            return seconds

        ours = first_time(".local", *sending)
        theirs = first_time("env", "sh", "-c", RSYNC_TO_ALL)
        compare("first time", ours, "rsync", theirs)
        print(f"sent: {sent[0]:.2f} of {int(packed) / 1e6:.0f} MB as tar.zst, rsync {sent[1]:.2f}")
        seconds_to_run(lab, *sending, env=ACTIVE)
        commands = {"plain": plain, "sending": sending, "rsync": ["sh", "-c", RSYNC_TO_ALL]}
        took = medians(
            {
                name: lambda c=each: seconds_to_run(lab, *c, env=ACTIVE)
                for name, each in commands.items()
            },
            rounds=7,
        )
        added = took["sending"] - took["plain"]
        compare("unchanged, it adds", added, "rsync", took["rsync"])


def peak_memory(lab, *arguments):
    """Returns the most megabytes that any trun process on any host was seen to hold."""
    run = lab.start(*arguments)
    peak = 0
    while run.process.poll() is None:
        for pid in filter(None, (host.pid_of("trun") for host in lab.hosts)):
            try:
                peak = max(peak, memory_mb(pid))
            except (OSError, TypeError):
                continue  # It has just ended.
    run.expect(0)
    return peak


def pull():
    with Lab(2) as lab:
        lab.cwd += "/project"
        lab.write(
            "project/write.py", "import torch; torch.save(torch.randn(250_000_000), 'model.pt')"
        )
        lab.run("-H", "node1", "write.py", env=ACTIVE)
        source = f"node1:.local/share/trun/projects/{lab[1].work_folder.name}/model.pt"

        def afresh(*command):
            shutil.rmtree(lab.head.home / "project/out", ignore_errors=True)
            shutil.rmtree(lab[1].home / ".cache", ignore_errors=True)
            return seconds_to_run(lab, *command)

        took = medians(
            {
                "trun": lambda: afresh(lab.trun, "pull", "--to=out"),
                "rsync -az": lambda: afresh("rsync", "-az", source, "out/"),
                "rsync -a": lambda: afresh("rsync", "-a", source, "out/"),
            },
            rounds=3,
        )
        for peer in ("rsync -az", "rsync -a"):
            compare("pull 1 GB", took["trun"], peer, took[peer])
        pulling = peak_memory(lab, "pull", "--to=again")
        copying = peak_memory(lab, "-H", lab.all, "--copy=again", "true")
        print(f"peak memory: {pulling:.0f} MB to pull it, {copying:.0f} MB to copy it")


def many_files():
    with Lab(1) as lab:
        lab.cwd += "/project"
        data = lab.write("project/data/.keep", "").parent
        for number in range(1_000_000):
            if number % 1000 == 0:
                (folder := data / str(number // 1000)).mkdir()
            (folder / f"image-{number}.jpg").write_text(str(number))
        command = ["-qH", "node1", "--copy=data", "true"]
        for when in ("first", "again"):
            took = lab.spawn("time", "-f", "%e s, %M KB", lab.trun, *command).expect(0, timeout=900)
            print(f"a million files, {when}: {took.err.strip()}")
        print(f"peak memory of any trun: {peak_memory(lab, *command):.0f} MB")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["environment", "pull", "many_files"]:
        globals()[part]()
