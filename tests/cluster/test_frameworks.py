"""Unmodified scripts on two hosts."""

import socket
from pathlib import Path

import pytest
from support.gpus import PYTHON

LIGHTNING = """
import lightning, torch
class Model(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(1, 1, bias=False)
    def training_step(self, batch, _):
        return (self.layer(batch) - 3 * batch).square().mean()
    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.3)
model = Model()
trainer = lightning.Trainer(accelerator="cpu", devices=1, num_nodes=2, strategy="ddp", max_epochs=3,
                            logger=False, enable_checkpointing=False, enable_progress_bar=False)
trainer.fit(model, torch.utils.data.DataLoader(torch.ones(16, 1)))
print("result", trainer.world_size, round(model.layer.weight.item()))
"""
ACCELERATE = """
import accelerate, torch
accelerator = accelerate.Accelerator(cpu=True)
total = accelerator.reduce(torch.tensor(accelerator.process_index + 1), "sum")
print("result", accelerator.num_processes, total.item())
accelerator.end_training()
"""
JAX = """
import jax, numpy
from jax.experimental import multihost_utils
jax.distributed.initialize()
parts = multihost_utils.process_allgather(numpy.array(jax.process_index() + 1))
print("result", jax.process_count(), parts.sum())
"""


@pytest.mark.parametrize(
    "script", [LIGHTNING, ACCELERATE, JAX], ids=["lightning", "accelerate", "jax"]
)
def test_framework(lab, script):
    lab.write("train.py", script)
    run = lab.start("-H", lab.all, PYTHON, "train.py").expect(0, 240)
    assert run.out.count("result 2 3") == 2


def test_the_store_admits_only_the_jobs_hosts(lab):
    run = lab.start("-H", lab.all, "sh", "-c", "echo port $MASTER_PORT; exec sleep 600")
    port = run.wait_for("port", 2).out.split()[-1]
    assert "0.0.0.0:" + port not in lab[1].as_root("ss -ltn")
    code = f"import socket; print(socket.create_connection(('node1', {port})).recv(1))"
    assert lab.spawn("python3", "-c", code).expect(0).out == "b''\n"
    run.wait_for(f"turned away {lab.head.address}")


@pytest.mark.skipif(not socket.has_ipv6, reason="needs IPv6")
def test_hosts_with_only_ipv6(lab):
    for number, host in enumerate(lab.hosts, 1):
        host.as_root(f"ip -4 addr flush dev eth0; ip addr add fd77::{number}/64 dev eth0 nodad")
    lab.write("train.py", Path(__file__).with_name("ddp_train.py").read_text())
    hosts = ("-H", "[fd77::2]:1,fd77::3", "--accept-new-host-keys")
    assert lab.run("bench", "allreduce", *hosts, "-e", "1K", "--json").json()["world_size"] == 2
    assert lab.start(*hosts, PYTHON, "train.py").expect(0, 240).out.count("weights [0.0, 1.0") == 2
