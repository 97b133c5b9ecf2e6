"""The whole day: submit a Trainer script, lose the laptop and the head, and pull the weights."""

import pytest
from support.running import ROOT, TOOLS, TORCH_BIN, wait_until
from support.submitting import ready_lab

ACTIVE = {"VIRTUAL_ENV": "/home/lab/venv", "PATH": "/home/lab/venv/bin:/usr/bin:/bin"}
OPTIONS = ["-n2", "--host-timeout=10s", "--connect-timeout=5s", "--grace=1s"]
LAST_WEIGHTS = "out/checkpoint-8/model.safetensors"
LONG = 900


@pytest.fixture
def lab(make_lab):
    """Its launch machine has a venv with PyTorch and transformers, and its hosts have neither."""
    made = ready_lab(make_lab, 3)
    made.shell(f"{TORCH_BIN}/python -m venv --without-pip --system-site-packages ~/venv")
    for node in made.nodes:
        node.hide(TOOLS)
    script = (ROOT / "tests/cluster/savers.py").read_text()
    made.write("project/train.py", script.replace(', ("1", 4, "during")', ""))
    made.write("project/hosts.toml", 'hosts = ["node[1-3]"]')
    return made


def submit(lab, *arguments):
    command = ["submit", *OPTIONS, "--checkpoints", "out", "train.py", "trainer", *arguments]
    return lab.start(*command, env=ACTIVE).expect(0, LONG).out.strip()


def pull_weights(lab, job):
    lab.start("wait", job).expect(0, LONG)
    lab.run("pull", job)
    return (lab.head.home / f"project/trun-results/{job}/{LAST_WEIGHTS}").read_bytes()


def test_the_weights_equal_an_undisturbed_runs(lab):
    expected = pull_weights(lab, submit(lab))
    job = submit(lab, "halt")
    lab.head.crash()

    def is_saved_twice():
        saved = f".local/share/trun/checkpoints-v1/{job}/*/generations/*"
        logs = lab[1].home.glob(f".local/state/trun/jobs/{job}/attempt-0/*.stdout.log")
        has_halted = sum("halted" in log.read_text() for log in logs) == 2
        record = lab[2].home / f".local/state/trun/jobs/{job}/job.json"
        return has_halted and any(lab[2].home.glob(saved)) and '"copies":2' in record.read_text()

    wait_until(is_saved_twice, "a checkpoint", LONG)
    lab[1].crash()
    wait_until(lambda: not any(node.job_processes() for node in lab.nodes), "the end", LONG)
    lab.head.recover()
    assert pull_weights(lab, job) == expected
    assert lab.status(job)["attempt"] == 1 and "begins at 2" in lab.run("logs", job).out
