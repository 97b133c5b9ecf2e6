"""The stand-ins for GPUs, and the real NCCL where the build found it."""

import shutil
import zlib

import pytest

from support.running import BUILD, ROOT, TORCH_BIN

PYTHON = str(TORCH_BIN / "python")  # It has NumPy and PyTorch.


def with_gpus(folder, count, libraries=("libcuda.so.1", "libnccl.so.2"), beside_torch=False):
    """The options that give each host `count` stand-in GPUs, through files in `folder`."""
    if not (BUILD / "tests/libcuda.so.1").exists():
        pytest.skip("this build has no NCCL back end")
    home = folder / "stand-ins"
    home.mkdir(exist_ok=True)
    home.chmod(0o777)
    shutil.copy(ROOT / "tests/stand_ins/nvidia-smi", home)
    for name in libraries:
        shutil.copy(BUILD / "tests" / name, home)
    variables = {
        "PATH": f"{home}:/usr/bin:/bin",
        "LD_LIBRARY_PATH": home,
        "STAND_IN_GPUS": count,
        "STAND_IN_FOLDER": home,
        "STAND_IN_UUID": f"{zlib.crc32(bytes(home)):x}",
    }
    if beside_torch:  # PyTorch from pip brings the real NCCL, which would be found first.
        variables["TRUN_NCCL_LIBRARY"] = "libnccl.so.2"
    return [f"--env={name}={value}" for name, value in variables.items()]
