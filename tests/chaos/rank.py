"""The program of the chaos jobs. It notes what it has printed in a journal of its own."""

import os
import sys
import time
from pathlib import Path

import trun

folder = Path(sys.argv[1])
OUT = Path(f"out-{folder.name}")
attempt, rank, host = (os.environ[name] for name in ("TRUN_ATTEMPT", "RANK", "TRUN_HOST"))
journal = os.open(folder / "journal", os.O_WRONLY | os.O_APPEND)


def note(what):
    os.write(journal, f"{attempt} {rank} {host} {os.getpid()} {what}\n".encode())


def is_running(pid):
    try:
        return str(folder).encode() in Path(f"/proc/{pid}/cmdline").read_bytes()
    except OSError:
        return False


note("started")
entries = [line.split() for line in (folder / "journal").read_text().splitlines()]
if any(is_running(pid) for pid in {each[3] for each in entries if int(each[0]) < int(attempt)}):
    note("overlap")


def check_restored(shards):
    """The saves go into one folder again and again, as torch.distributed.checkpoint's may."""
    found = {path.name: path.read_text() for path in OUT.glob("*")}
    if found and (len(set(found.values())) > 1 or len(found) != shards + 1):
        print("torn:", found, file=sys.stderr)
        note("torn")


def save(worker, text):
    OUT.mkdir(exist_ok=True)
    with (OUT / f"__{rank}_0.distcp").open("w") as shard:
        time.sleep(0.02)
        shard.write(text)
    worker.barrier()
    if rank == "0":
        (OUT / ".metadata.tmp").write_text(text)
        (OUT / ".metadata.tmp").replace(OUT / ".metadata")


with trun.Worker() as worker:
    if "--checkpoints" in sys.argv:
        check_restored(worker.world_size)
    step = 0
    done = bytearray(1)
    while not done[0]:
        os.write(1, f"{attempt} {rank} {step} {'.' * 200}\n".encode())
        note(step)
        step += 1
        time.sleep(0.05)
        done[0] = (folder / "finish").exists()
        if step % 4 == 0:
            worker.barrier()
        if step % 4 == 0 and "--checkpoints" in sys.argv:
            save(worker, f"{attempt} {step}")
        worker.allreduce(done)
note("finished")
