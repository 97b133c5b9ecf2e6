"""Plain DDP on NCCL, whose last rank dies once. The restart must train to the end."""

import os

import torch
import torch.distributed as dist

device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
torch.cuda.set_device(device)
dist.init_process_group("nccl")
torch.manual_seed(dist.get_rank())
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1).to(device))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(100):
    if (step, os.environ["TRUN_ATTEMPT"], dist.get_rank()) == (50, "0", dist.get_world_size() - 1):
        os._exit(1)
    inputs = torch.randn(64, 16, device=device)
    loss = (model(inputs) - inputs.sum(1, keepdim=True)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
assert loss.item() < 1e-3 and os.environ["TRUN_ATTEMPT"] == "1"
dist.destroy_process_group()
print("trained")
