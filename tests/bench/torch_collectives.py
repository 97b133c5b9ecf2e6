"""A rank's program: prints microseconds for each size of a Gloo sum, or a TCPStore barrier."""

import itertools
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
store = dist.distributed_c10d._get_default_store()
rounds = itertools.count()


def store_barrier(_):
    key = f"round {next(rounds)}"
    if store.add(key, 1) == dist.get_world_size():
        store.set(key + " done", "")
    store.wait([key + " done"])


for size in map(int, sys.argv[1:]):
    call, data = dist.all_reduce if size else store_barrier, torch.zeros(size // 4)
    calls = 3 if size > 2**24 else 30
    call(data)
    began = time.perf_counter()
    for _ in range(calls):
        call(data)
    if dist.get_rank() == 0:
        print((time.perf_counter() - began) / calls * 1e6)
dist.barrier()
dist.destroy_process_group()
