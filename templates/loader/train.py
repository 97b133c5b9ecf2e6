"""DDP on shuffled JSON Lines, which survives failures: `trun -n 2 --checkpoints out train.py`.

Kill a rank while it runs, or stop it and start it again with another number of ranks.
Delete out to start afresh.
"""

from __future__ import annotations

import json
import os
import random
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.nn  # Without this early import, Gloo can abort the script as it exits.
import trun
from torch.nn.parallel import DistributedDataParallel

DATA = Path("data")
CHECKPOINT = Path("out/checkpoint.pt")
EPOCHS = 3
GLOBAL_BATCH = 120  # Every number of ranks that divides it sees the same global batches.
STEPS_BETWEEN_CHECKPOINTS = 50


def write_sample_data() -> None:
    """Stands in for your own files. Each holds one range of values, so it needs a shuffle."""
    draw = random.Random(0)
    unfinished = Path(f"{DATA}.{os.getpid()}.tmp")
    unfinished.mkdir()
    for part in range(4):
        with (unfinished / f"part-{part}.jsonl").open("w") as file:
            for _ in range(5000):
                x = [round(draw.gauss(part / 2 - 0.75, 1), 4) for _ in range(8)]
                print(json.dumps({"x": x, "y": round(sum(x), 4)}), file=file)
    unfinished.rename(DATA)


def save(checkpoint: dict[str, Any]) -> None:
    """A kill at any moment leaves a whole checkpoint: the old one or the new."""
    CHECKPOINT.parent.mkdir(exist_ok=True)
    unfinished = CHECKPOINT.with_suffix(".tmp")
    torch.save(checkpoint, unfinished)
    unfinished.replace(CHECKPOINT)


def train(w: trun.Worker, device: torch.device) -> None:
    if w.is_main and not DATA.exists():
        write_sample_data()  # On this host alone: the loader hands records to the others.
    batch_size = max(GLOBAL_BATCH // w.world_size, 1)
    loader = trun.ShuffleLoader(w, DATA / "*.jsonl", batch_size=batch_size, seed=0, tail="pad")

    torch.manual_seed(0)
    network = torch.nn.Linear(8, 1).to(device)
    optimizer = torch.optim.SGD(network.parameters(), lr=0.01, momentum=0.5)
    step = first_epoch = 0
    # Without --checkpoints, only rank 0's host has the file.
    found = w.is_main and CHECKPOINT.exists()
    if saved := w.broadcast_object(torch.load(CHECKPOINT, map_location="cpu") if found else None):
        network.load_state_dict(saved["model"])
        optimizer.load_state_dict(saved["optimizer"])
        loader.load_state_dict(saved["loader"])
        step, first_epoch = saved["step"], saved["loader"]["epoch"]
        if w.is_main:
            print(f"resuming after step {step}, in epoch {first_epoch}")
    model = DistributedDataParallel(network)

    def save_all() -> None:
        parts = {"model": network.state_dict(), "optimizer": optimizer.state_dict()}
        save({**parts, "loader": loader.state_dict(), "step": step})

    for epoch in range(first_epoch, EPOCHS):
        for batch in loader.epoch(epoch):
            records = [json.loads(line) for line in batch]
            inputs = torch.tensor([record["x"] for record in records], device=device)
            targets = torch.tensor([[record["y"]] for record in records], device=device)
            loss = torch.nn.functional.mse_loss(model(inputs), targets)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            step += 1
            if w.is_main and step % STEPS_BETWEEN_CHECKPOINTS == 0:
                save_all()
                print(f"epoch {epoch}, step {step}: loss {loss.item():.6f}")
    if w.is_main:
        save_all()
        print(f"finished after {step} steps; delete {CHECKPOINT} to train again")


def main() -> None:
    with trun.Worker() as w:
        on_gpu = w.backend == "nccl"
        device = torch.device(f"cuda:{w.device}" if on_gpu else "cpu")
        if on_gpu:
            torch.cuda.set_device(device)
        dist.init_process_group("nccl" if on_gpu else "gloo")
        train(w, device)
        dist.barrier()
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
