"""The hook in Python ranks, and its judgement: tests/bench/run.sh watching [PART...]"""

import contextlib
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.measuring import medians
from support.running import ROOT, TORCH_BIN, LocalMachine, wait_until

TORCH = {"PATH": f"{TORCH_BIN}:/usr/bin:/bin"}
WATCHED = ROOT / "tests/cluster/watched.py"
# Each attempt has a new folder, so its first Python finds no compiled copy of the hook.
FIRST_START = "began=$(date +%s%N); python -c pass; echo $(($(date +%s%N) - began))"
HEALTHY = [
    ("ddp", "jitter"),
    ("ddp", "evaluate"),
    ("fsdp", "jitter"),
    ("groups", "jitter"),
    ("pipeline", "none"),
]


@contextlib.contextmanager
def machine():
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(LocalMachine(Path(folder))) as local,
    ):
        yield local


def start():
    with machine() as local:

        def seconds(*options):
            return lambda: int(local.run(*options, "sh", "-c", FIRST_START, env=TORCH).out) / 1e9

        took = medians({"with": seconds(), "without": seconds("--no-torch-hook")}, rounds=41)
        for name, each in took.items():
            print(f"Python's start {name} the hook: {each * 1000:.1f} ms")


def straggler():
    for layout in ("ddp", "fsdp", "groups"):
        with machine() as local:
            run = local.start("-n4", "-xSLOWER=0.01", WATCHED, layout, "slow", env=TORCH)
            local.wait_for_status(
                lambda job: job["ranks"] and job["ranks"][0]["wait_percent"] is not None
            )
            began = (
                time.monotonic() - 3
            )  # The first times are read at most so long after the first step.
            # The hook's thread begins before any of PyTorch's.
            tasks = Path(f"/proc/{local.status()['ranks'][0]['pid']}/task")
            thread = sorted(tasks.iterdir(), key=lambda path: int(path.name))[1] / "schedstat"
            before, measured = int(thread.read_text().split()[0]), time.monotonic()
            wait_until(lambda run=run: "rank 3 on localhost is a straggler" in run.err, run.__str__)
            share = (
                (int(thread.read_text().split()[0]) - before) / 1e9 / (time.monotonic() - measured)
            )
            print(f"{layout}: named within {time.monotonic() - began:.0f} s;")
            print(f"  the hook takes {share:.2%} of a core")


def healthy():
    def warns(number):
        with machine() as local:
            layout, fault = HEALTHY[number % len(HEALTHY)]
            run = local.start("-n4", "--timeout=50s", WATCHED, layout, fault, env=TORCH).expect(
                124, 120
            )
            assert local.status()["ranks"][0]["wait_percent"] is not None, run
            return [
                f"{layout} {fault}: {line}" for line in run.err.splitlines() if "straggler" in line
            ]

    with ThreadPoolExecutor(2) as pool:
        warnings = [line for lines in pool.map(warns, range(20)) for line in lines]
    print(f"20 healthy runs: {len(warnings)} warnings", *warnings, sep="\n")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["start", "straggler", "healthy"]:
        globals()[part]()
