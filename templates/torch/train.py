"""Plain PyTorch DDP, with nothing of trun in it: `trun -n 2 --checkpoints out train.py`.

It goes on from out/last.pt, which trun brings to every host after a failure. Delete out to start
afresh.
"""

from __future__ import annotations

import os
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.nn  # Without this early import, Gloo can abort the script as it exits.
from torch.nn.parallel import DistributedDataParallel

CHECKPOINT = Path("out/last.pt")
STEPS = 100


def train(device: torch.device, group: dist.ProcessGroup | None) -> None:
    network = torch.nn.Linear(8, 1).to(device)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.1)
    done = torch.tensor(0)
    if CHECKPOINT.exists():
        saved = torch.load(CHECKPOINT, map_location=device)
        network.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        done = torch.tensor(saved["step"])
    dist.broadcast(done, 0)  # Without --checkpoints, only rank 0's host has the file.
    if done > 0 and dist.get_rank() == 0:
        print(f"resuming after step {done} of {STEPS}")

    model = DistributedDataParallel(network, process_group=group)
    for step in range(int(done) + 1, STEPS + 1):
        torch.manual_seed(step * dist.get_world_size() + dist.get_rank())
        inputs = torch.randn(32, 8, device=device)
        loss = torch.nn.functional.mse_loss(model(inputs), inputs.sum(dim=1, keepdim=True))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 25 == 0 and dist.get_rank() == 0:
            print(f"step {step}: loss {loss.item():.6f}")
            CHECKPOINT.parent.mkdir(exist_ok=True)
            parts = {"model": network.state_dict(), "optimizer": optimizer.state_dict()}
            torch.save({**parts, "step": step}, CHECKPOINT)


def main() -> None:
    # All hosts must make the same choice, so the ranks first meet on the CPU.
    dist.init_process_group("gloo")
    has_gpu = torch.tensor(int(torch.cuda.device_count() >= int(os.environ["LOCAL_WORLD_SIZE"])))
    dist.all_reduce(has_gpu, dist.ReduceOp.MIN)
    device, group = torch.device("cpu"), None
    if has_gpu:
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        group = dist.new_group(backend="nccl", device_id=device)
    elif torch.cuda.is_available() and os.environ["LOCAL_RANK"] == "0":
        print("training on the CPU, because not every rank has a GPU of its own")
    train(device, group)  # The model and its gradients must not outlive the group.
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
