"""An ordinary DDP script, which knows nothing of trun."""

import torch
import torch.distributed as dist
import torch.distributed.nn  # Without this early import, Gloo can abort the script as it exits.
from torch.nn.parallel import DistributedDataParallel

dist.init_process_group("gloo")
torch.manual_seed(dist.get_rank())
model = DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(100):
    inputs = torch.randn(32, 4)
    loss = torch.nn.functional.mse_loss(model(inputs), inputs @ torch.arange(4.0).unsqueeze(1))
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print("weights", [abs(round(weight, 2)) for weight in model.module.weight[0].tolist()])
dist.barrier()
del model
dist.destroy_process_group()
