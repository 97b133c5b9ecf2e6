"""Ordinary PyTorch programs with one fault: watched.py LAYOUT FAULT [TIMEOUT].

The last rank has the fault, from step 5 on. Steps take STEP seconds, and a slow one SLOWER more.
"""

import atexit
import ctypes
import datetime
import os
import random
import sys
import time

import torch
import torch.distributed as dist

LAYOUT, FAULT, *TIMEOUT = sys.argv[1:]
STEP, SLOWER = (float(os.environ.get(name, "0.05")) for name in ("STEP", "SLOWER"))
timeout = datetime.timedelta(seconds=int(TIMEOUT[0]) if TIMEOUT else 600)
dist.init_process_group("gloo")
# After an exception, Gloo's threads could abort the process while Python shuts down.
atexit.register(os._exit, 1)
RANK, LAST = dist.get_rank(), dist.get_world_size() - 1
dist.barrier()
dist.distributed_c10d._set_pg_timeout(timeout)
model = torch.nn.Sequential(torch.nn.Linear(40, 40), torch.nn.Linear(40, 40))
group = None
if LAYOUT == "ddp":
    model = torch.nn.parallel.DistributedDataParallel(model)
elif LAYOUT == "fsdp":
    from torch.distributed.fsdp import fully_shard

    for part in (*model, model):
        fully_shard(part)
elif LAYOUT == "groups":
    group, _ = dist.new_subgroups(2)


def load_batch():
    time.sleep(600)


def misbehave(step):
    if FAULT == "hang" and RANK == LAST:
        load_batch()
    elif FAULT == "gil" and RANK == LAST:
        ctypes.PyDLL(None).sleep(600)
    elif FAULT == "mismatch" and RANK == LAST:
        dist.broadcast(torch.ones(3), src=LAST - 1, group=group)
    elif FAULT == "slow" and RANK == LAST or FAULT == "slow-host" and RANK >= LAST - 1:
        time.sleep(SLOWER)
    elif FAULT == "jitter":
        time.sleep(random.expovariate(10 / STEP))
    elif FAULT == "evaluate" and step % 10 == 0:
        time.sleep(10 * STEP * (RANK == 0))
        dist.barrier()


def pass_along():
    """Each stage of this pipeline is slower than the one before."""
    if RANK > 0:
        dist.recv(torch.ones(3), RANK - 1)
    time.sleep(STEP * RANK)
    if RANK < LAST:
        dist.send(torch.ones(3), RANK + 1)


for step in range(int(os.environ.get("STEPS", "100000"))):
    time.sleep(STEP)
    if step >= 5:
        misbehave(step)
    model(torch.ones(2, 40)).sum().backward()
    if LAYOUT == "groups":
        dist.all_reduce(torch.ones(2000), group=group)
    if LAYOUT == "pipeline":
        pass_along()
    if LAYOUT in ("groups", "pipeline"):
        dist.all_reduce(torch.ones(1))
dist.barrier()
os._exit(0)
