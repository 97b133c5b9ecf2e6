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
JAX_AT_ITS_OWN_ADDRESS = "import os\n" + JAX.replace(
    "initialize()", 'initialize("node1:23456", 2, int(os.environ["RANK"]))'
)
DEEPSPEED = """
import argparse, deepspeed, sys, torch
parser = argparse.ArgumentParser()
parser.add_argument("--local_rank", type=int, required=True)
arguments = parser.parse_args()
sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None  # It compiles for minutes.
deepspeed.init_distributed("gloo")
model = torch.nn.Linear(1, 1, bias=False)
engine, *_ = deepspeed.initialize(
    args=arguments, model=model, optimizer=torch.optim.SGD(model.parameters(), lr=0.3),
    config={"train_micro_batch_size_per_gpu": 1})
for _ in range(20):  # Alone, the ranks would learn 2 and 4.
    engine.backward((engine(torch.ones(1, 1)) - 2 - 2 * engine.global_rank).square().mean())
    engine.step()
print("result", engine.world_size, round(model.weight.item()))
"""
# Lightning and DeepSpeed keep their groups, whose threads could abort Python as it shuts down.
QUICK_EXIT = "import os, torch; torch.distributed.barrier(); os._exit(0)"


@pytest.mark.parametrize(
    "script",
    [LIGHTNING + QUICK_EXIT, ACCELERATE, JAX, JAX_AT_ITS_OWN_ADDRESS],
    ids=["lightning", "accelerate", "jax", "jax at its own address"],
)
def test_framework(lab, script):
    lab.write("train.py", script)
    run = lab.start("-H", lab.all, PYTHON, "train.py").expect(0, 240)
    assert run.out.count("result 2 3") == 2


def test_deepspeed(lab):
    lab.write("train.py", DEEPSPEED + QUICK_EXIT)
    run = lab.start("-H", lab.all, "--pass-local-rank", PYTHON, "train.py").expect(0, 240)
    assert run.out.count("result 2 3") == 2


def test_a_scripts_own_master_port_is_explained(lab):
    own = "import os; os.environ['MASTER_PORT'] = '29555'\n"
    lab.write("train.py", own + "import torch; torch.distributed.init_process_group('gloo')")
    run = lab.start("-H", lab.all, "--barrier-warn=2", PYTHON, "train.py")
    assert ":29555, where nothing answers" in run.wait_for("--store rank0").err
    run.process.terminate()
    lab.run("-H", lab.all, "--store=rank0", PYTHON, "train.py")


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
