"""A whole PyTorch environment goes to hosts without Python, which takes minutes."""

from cluster.test_python_environments import ACTIVE, STANDARD_LIBRARY, remove_python, send
from support.running import TORCH_BIN

ALLREDUCE = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
dist.all_reduce(total := torch.ones(1))
print(int(total))
dist.destroy_process_group()
"""


def test_pytorch_in_a_conda_environment_and_in_a_venv(lab):
    lab.cwd += "/project"
    lab.write("project/train.py", STANDARD_LIBRARY + ALLREDUCE)
    for node in lab.nodes:
        remove_python(node)
    active = {"CONDA_PREFIX": str(TORCH_BIN.parent), "PATH": f"{TORCH_BIN}:/usr/bin"}
    expected = ["2", "2", "Europe/Paris", "Europe/Paris"]
    run = lab.start("-H", lab.all, "--prefix=", "--sync-python", "train.py", env=active)
    assert run.expect(0, timeout=400).lines == expected
    assert "nproc" in send(lab, "torchrun", "--help", hosts="node1", env=active).out
    if not (TORCH_BIN.parent / "conda-meta").exists():
        return  # A venv cannot be made over another.
    lab.shell(f"{TORCH_BIN}/python -m venv --without-pip --system-site-packages .venv")
    run = lab.start("-H", lab.all, "--prefix=", "--sync-python", "train.py", env=ACTIVE)
    assert run.expect(0, timeout=400).lines == expected
