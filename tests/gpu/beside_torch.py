"""A rank's program: float32 allreduce through trun and torch.distributed, in turn, on one NCCL."""

import statistics
import time

import torch
import torch.distributed as dist
import trun

w = trun.Worker(backend="nccl")
torch.cuda.set_device(w.device)
dist.init_process_group("nccl")

with torch.cuda.stream(torch.cuda.Stream()):
    ones = torch.ones(1 << 20, device="cuda") * (w.rank + 1)
    assert w.allreduce(ones).eq(sum(range(w.world_size + 1))).all()


def seconds(allreduce, data):
    w.barrier()
    began = time.perf_counter()
    for _ in range(5):
        allreduce(data)
    torch.cuda.synchronize()
    return (time.perf_counter() - began) / 5


for mebibytes in (1, 64, 512):
    data = torch.zeros(mebibytes << 18, device="cuda")
    rounds = [(seconds(w.allreduce, data), seconds(dist.all_reduce, data)) for _ in range(8)]
    ours, theirs = (statistics.median(times) for times in zip(*rounds[1:]))
    if w.is_main:
        print(f"{mebibytes:4} MiB: trun {ours * 1e6:.0f} us, torch {theirs * 1e6:.0f} us", end="")
        print(f", ratio {ours / theirs:.3f}")
w.close()
dist.destroy_process_group()
