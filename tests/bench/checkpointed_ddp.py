"""DDP that resumes from the checkpoint at argv[1], and prints a digest of its final weights."""

import hashlib
import os
import sys
import time

import torch
import torch.distributed as dist
import torch.distributed.nn  # Without this early import, Gloo can abort the script as it exits.

dist.init_process_group("gloo")
torch.manual_seed(0)
plain = torch.nn.Linear(8, 1, bias=False)  # One gradient, so DDP's buckets cannot change order.
optimizer = torch.optim.SGD(plain.parameters(), lr=0.001, momentum=0.9)
path, first = sys.argv[1], 0
if os.path.exists(path):
    first, weights, moments = torch.load(path)
    plain.load_state_dict(weights)
    optimizer.load_state_dict(moments)
model = torch.nn.parallel.DistributedDataParallel(plain)
print("attempt", os.environ["TORCHELASTIC_RESTART_COUNT"], "trains from step", first)
for step in range(first, 200):
    torch.manual_seed(step * 100 + dist.get_rank())
    optimizer.zero_grad()
    (model(torch.randn(16, 8)) - torch.randn(16, 1)).square().mean().backward()
    optimizer.step()
    time.sleep(0.03)
    if step % 3 == 0 and dist.get_rank() == 0:
        torch.save((step + 1, plain.state_dict(), optimizer.state_dict()), path + ".new")
        os.replace(path + ".new", path)
print("weights", hashlib.sha256(plain.weight.detach().numpy()).hexdigest())
dist.barrier()
del model
dist.destroy_process_group()
