"""Committing a generation of 1 GB, beside cp, rsync and sync: tests/bench/run.sh checkpoints"""

import shutil

from bench.measuring import medians, seconds_to_run
from support.lab import Lab
from support.running import TORCH_BIN

PLAIN = "cp out/model copy; sync copy & rsync -a out/model node2:copy; ssh node2 sync copy; wait"
WRITE = "mkdir -p out; cp ~/model out/model; sync out/model"
OVERWRITE = """
import os, shutil, time, torch
os.makedirs("out", exist_ok=True)
torch.save(torch.randn(250_000_000), "out/model.pt")
while not any("capture" in top and files for top, _, files in os.walk("../../checkpoints-v1")):
    time.sleep(0.01)
began = time.monotonic()
os.close(os.open("out/model.pt", os.O_WRONLY))
print(time.monotonic() - began)
"""


def main():
    with Lab(2) as lab:
        lab.cwd += "/project"
        lab.write("project/overwrite.py", OVERWRITE)
        lab.shell("ssh node1 'head -c 1000000000 /dev/urandom >model'")
        job = ["-H", lab.all, "-n1", "--sync", "--checkpoints=out"]

        def clear():
            for node in lab.nodes:
                shutil.rmtree(node.home / ".local", ignore_errors=True)
                (node.home / "copy").unlink(missing_ok=True)

        def with_trun():
            clear()
            script = f"{WRITE}; trun barrier; date +%s.%N; trun checkpoint"
            began = float(lab.start(*job, "sh", "-c", script).expect(0, timeout=300).out)
            return lab.status()["updated"] - began

        def by_hand():
            clear()
            lab.shell(f"ssh node1 '{WRITE}'")
            return seconds_to_run(lab, "ssh", "node1", PLAIN) - seconds_to_run(
                lab, "ssh", "node1", "true"
            )

        took = medians({"trun": with_trun, "plain": by_hand}, rounds=3)
        print(f"1 GB on two disks: {took['trun']:.2f} s, cp, rsync and sync {took['plain']:.2f} s")
        print(f"ratio {took['trun'] / took['plain']:.2f}")
        clear()
        run = lab.start(*job, "overwrite.py", env={"PATH": f"{TORCH_BIN}:/usr/bin"})
        print(f"overwriting a 1 GB file in a copy waits {float(run.expect(0, 300).out):.2f} s")


if __name__ == "__main__":
    main()
