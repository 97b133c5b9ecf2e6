"""Ordinary programs that save and resume, one for each framework: savers.py FRAMEWORK [halt].

With "halt", attempt 0 stands still after the save of step 2. Attempt 1 stands still in the middle
of the save of step 4, with some of its files written.
"""

import hashlib
import os
import signal
import sys
from pathlib import Path

import torch
import torch.distributed as dist

FRAMEWORK = sys.argv[1]
HALTS = {("0", 2, "after"), ("1", 4, "during")} if "halt" in sys.argv else set()
RANK = int(os.environ["RANK"])
STEPS = 8
OUT = Path("out")
real_save = torch.save
current = {"step": 0}


def halt(how):
    if (os.environ["TRUN_ATTEMPT"], current["step"], how) in HALTS:
        print(f"halted pid {os.getpid()}", flush=True)
        signal.pause()


def save_with_a_halt(value, target, *arguments, **options):
    """Every framework comes through here, after it has begun its files."""
    real_save(value, target, *arguments, **options)
    if RANK == 0 and FRAMEWORK not in ("in-place", "rename", "lightning"):
        halt("during")


class Slow:
    """Halts while it is being pickled, when the file is open and torn."""

    def __reduce__(self):
        halt("during")
        return (int, ())


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 16), torch.nn.Tanh(), torch.nn.Linear(16, 1))


def batch(step):
    inputs = torch.randn(4, 8, generator=torch.Generator().manual_seed(step * 100 + RANK))
    return inputs, inputs.sum(dim=1, keepdim=True)


def loop(first, train, save):
    print("begins at", first)
    for step in range(first + 1, STEPS + 1):
        current["step"] = step
        train(*batch(step))
        if step % 2 == 0:
            save(step)
        halt("after")


def plain_training():
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)

    def train(inputs, targets):
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

    return model, optimizer, train


def with_torch_save():
    model, optimizer, train = plain_training()
    state = {"step": 0}
    if (OUT / "last.pt").exists():
        state = torch.load(OUT / "last.pt", weights_only=False)
        model.load_state_dict(state["model"])
        optimizer.load_state_dict(state["optimizer"])

    def save(step):
        if RANK != 0:
            return
        OUT.mkdir(exist_ok=True)
        target = OUT / ("last.pt.tmp" if FRAMEWORK == "rename" else "last.pt")
        parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
        torch.save({**parts, "step": step, "slow": Slow()}, target)
        target.replace(OUT / "last.pt")

    loop(state["step"], train, save)
    return model


def with_distributed_checkpoint():
    import torch.distributed.checkpoint as dcp
    from torch.distributed.checkpoint.state_dict import get_state_dict, set_state_dict

    model, optimizer, train = plain_training()
    group = dist.new_group(backend="gloo")

    def state(step):
        return {"parts": get_state_dict(model, optimizer), "step": torch.tensor(step)}

    loaded = state(0)
    # Like many programs, it trusts whatever it finds.
    if folders := sorted(OUT.glob("*")):
        dcp.load(loaded, checkpoint_id=folders[-1])
        weights, moments = loaded["parts"]
        set_state_dict(model, optimizer, model_state_dict=weights, optim_state_dict=moments)

    def save(step):
        if FRAMEWORK == "dcp-async":
            dcp.async_save(state(step), checkpoint_id=OUT / str(step), process_group=group).result()
        else:
            dcp.save(state(step), checkpoint_id=OUT / "same")

    loop(int(loaded["step"]), train, save)
    return model


def with_deepspeed():
    import deepspeed

    # Its shortcut through shared memory takes minutes to compile.
    sys.modules["deepspeed.comm.torch"].build_shm_op = lambda: None
    deepspeed.init_distributed("gloo")
    model = network()
    config = {"train_micro_batch_size_per_gpu": 4, "zero_optimization": {"stage": 2}}
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    engine.load_checkpoint(OUT)

    def train(inputs, targets):
        engine.backward(torch.nn.functional.mse_loss(engine(inputs), targets))
        engine.step()

    loop(engine.global_steps, train, lambda _: engine.save_checkpoint(OUT))
    return model


def with_lightning():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = network()

        def on_train_start(self):
            print("begins at", self.global_step)

        def training_step(self, *_):
            halt("after")
            current["step"] = self.global_step + 1
            inputs, targets = batch(current["step"])
            return torch.nn.functional.mse_loss(self.net(inputs), targets)

        def on_save_checkpoint(self, checkpoint):
            checkpoint["slow"] = Slow()

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters(), lr=0.01)

    saving = lightning.pytorch.callbacks.ModelCheckpoint(OUT, save_last=True)
    options = {"strategy": "ddp", "num_nodes": 2, "devices": 1, "enable_progress_bar": False}
    trainer = lightning.Trainer(
        max_epochs=STEPS // 2, default_root_dir=OUT, callbacks=[saving], **options
    )
    model = Module()
    trainer.fit(model, torch.utils.data.DataLoader(range(4)), ckpt_path="last", weights_only=False)
    return model


def with_trainer():
    import transformers
    from transformers.trainer_utils import get_last_checkpoint

    class Halts(transformers.TrainerCallback):
        def on_train_begin(self, _, state, *__, **___):
            print("begins at", state.global_step)

        def on_step_begin(self, _, state, *__, **___):
            halt("after")
            current["step"] = state.global_step + 1

    transformers.set_seed(0)
    shape = {"vocab_size": 32, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**shape))
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(32, (64, 8))]
    saving = {"save_steps": 2, "save_total_limit": 2, "max_steps": STEPS}
    options = {"use_cpu": True, "ddp_backend": "gloo", "report_to": [], "disable_tqdm": True}
    arguments = transformers.TrainingArguments(
        str(OUT), per_device_train_batch_size=2, **saving, **options
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=rows, callbacks=[Halts()])
    trainer.train(resume_from_checkpoint=get_last_checkpoint(OUT) if OUT.exists() else None)
    return model


def main():
    torch.save = save_with_a_halt
    trained = {
        "in-place": with_torch_save,
        "rename": with_torch_save,
        "dcp": with_distributed_checkpoint,
        "dcp-async": with_distributed_checkpoint,
        "deepspeed": with_deepspeed,
        "lightning": with_lightning,
        "trainer": with_trainer,
    }[FRAMEWORK]()
    weights = b"".join(each.detach().numpy().tobytes() for each in trained.parameters())
    print("weights", hashlib.sha256(weights).hexdigest(), flush=True)
    dist.barrier()
    os._exit(0)  # The frameworks' own ways to shut down are not under test.


main()
