"""The hook in a Python rank does no harm."""

import pytest

STATE = "import os, sys; print(sorted(sys.modules), len(os.listdir('/proc/self/task')))"
IS_HOOKED = (
    "import sys; print(any(type(each).__name__ == 'ImportWatcher' for each in sys.meta_path))"
)
# Ranks that import this see a PyTorch without the names that the hook reads.
STRANGE_TORCH = """
import sys, types
for name in ("torch.distributed.distributed_c10d", "torch._C._distributed_c10d"):
    sys.modules[name] = types.ModuleType(name)
"""


def test_it_imports_next_to_nothing_and_starts_no_thread(local):
    program = ["python3", "-X", "dev", "-W", "error", "-c", STATE]
    hooked, plain = local.run(*program), local.run("--no-torch-hook", *program)
    added = set(hooked.out.split()) - set(plain.out.split())
    assert {word.strip("[',") for word in added} <= {"_socket", "faulthandler", "sitecustomize"}
    assert hooked.out.endswith(" 1\n") and not hooked.err


@pytest.mark.parametrize("path", ["own", "./own/", "{}/own"])
def test_the_users_own_sitecustomize_still_runs(local, path):
    local.write("own/sitecustomize.py", "value = 7; print('mine')")
    program = f"import sitecustomize; print(sitecustomize.value); {IS_HOOKED}"
    run = local.run("python3", "-c", program, env={"PYTHONPATH": path.format(local.folder)})
    assert run.out == "mine\n7\nTrue\n" and not run.err


def test_it_stays_out_of_children_but_follows_wrappers_and_exec(local):
    local.write("show.py", IS_HOOKED)
    spawning = "import subprocess, sys; subprocess.run([sys.executable, 'show.py'])"
    assert local.run("python3", "-c", spawning).out == "False\n"
    replacing = "import os, sys; os.execv(sys.executable, ['python3', 'show.py'])"
    assert local.run("python3", "-c", replacing).out == "True\n"
    assert local.run("sh", "-c", "python3 show.py; python3 show.py").out == "True\nTrue\n"
    assert local.run("trun", "python3", "show.py").out == "True\n"
    assert local.run("--no-torch-hook", "show.py").out == "False\n"


def test_an_unknown_pytorch_costs_nothing_but_the_watching(local):
    local.write("torch.py", STRANGE_TORCH)
    program = "import torch, os, time\nprint('up')\nwhile not os.path.exists('go'): time.sleep(.1)"
    run = local.start("python3", "-c", program).wait_for("up")
    assert "(from Python):\n  <module> (<string>:3)" in local.run("stacks").out
    local.write("go", "")
    assert run.expect(0).out == "up\n" and not run.err


def test_a_program_that_reuses_the_descriptor_or_the_signal_is_left_alone(local):
    local.write("torch.py", STRANGE_TORCH)
    program = """if True:
        import os, signal, time
        signal.signal(61, signal.SIG_DFL)
        if os.environ["RANK"] == "1":
            os.closerange(3, 100)
            files = [open("mine", "a") for _ in range(9)]
            import torch
        print("up")
        while not os.path.exists("go"): time.sleep(0.01)"""
    run = local.start("-n2", "python3", "-c", program).wait_for("up", 2)
    local.run("stacks")
    local.write("go", "")
    assert not run.expect(0).err and not (local.folder / "mine").read_text()
