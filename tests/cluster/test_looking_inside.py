"""The hung or slow rank of a plain PyTorch job is named."""

import re
from pathlib import Path

import pytest
from support.gpus import with_gpus
from support.running import ROOT, SANITIZED, TORCH_BIN, wait_until

TORCH = {"PATH": f"{TORCH_BIN}:/usr/bin:/bin"}
LAYOUTS = ["ddp", "fsdp", "groups"]


def start(lab, layout, fault, *options, timeout=()):
    """The last rank is on node2. Neither py-spy nor gdb is on the hosts."""
    for node in lab.nodes:
        node.hide("/usr/bin/gdb", TORCH_BIN / "py-spy")
    lab.write("watched.py", (ROOT / "tests/cluster/watched.py").read_text())
    hosts = "node[1-2]:2" if layout == "groups" or fault == "slow-host" else "node[1-2]"
    return lab.start(
        "-H", hosts, "--grace=0", *options, "watched.py", layout, fault, *timeout, env=TORCH
    )


def await_text(run, text):
    def is_said():
        return re.search(text, run.err, re.S)

    wait_until(lambda: is_said() or run.process.poll() is not None, run.__str__, timeout=150)
    assert is_said(), run
    return run


def recorded_wait(lab):
    """The record is written in the background, so it may lag behind the printed warning."""
    return lab.wait_for_status(lambda job: job["waiting"])["waiting"]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_hang_names_the_collective_the_rank_and_its_stack(lab, layout):
    last = 3 if layout == "groups" else 1
    run = start(lab, layout, "hang", "--barrier-warn=2s")
    await_text(
        run, rf"#\d+ in .* has waited \w+ for rank {last} on node2\n.*load_batch \(watched.py:"
    )
    waiting = recorded_wait(lab)
    assert waiting["missing"] == [last] and re.match("_?all_?(reduce|gather)", waiting["name"])
    shown = lab.run("status", "last").out
    assert "awaited" in shown and "load_batch" in shown
    assert f"rank {last} on node2 (from Python):\n  load_batch" in lab.run("stacks").out
    if layout == "groups":
        assert "in group 2 (ranks 2-3)" in waiting["description"]
        assert re.search("ranks 0-1 on node1 wait in all_reduce #7 in the default group", shown)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_different_collectives_are_shown_side_by_side(lab, layout):
    run = start(lab, layout, "mismatch", "--barrier-warn=2s")
    await_text(run, r"different collectives:.*on node2 +called broadcast of Float\[3\]")
    assert re.search(r"called _?all_?(reduce|gather)", run.err)
    assert recorded_wait(lab)["missing"] == [3 if layout == "groups" else 1]


def test_a_rank_that_holds_the_gil_is_named_with_its_stack(lab):
    run = start(lab, "ddp", "gil", "--barrier-warn=2s")
    await_text(run, r"for rank 1 on node2.*misbehave \(watched.py:")
    assert "misbehave" in lab.run("stacks").out


def test_the_verdict_after_pytorchs_timeout_names_the_absent_rank(make_lab):
    lab = make_lab(2)
    run = start(lab, "ddp", "hang", "-n4", timeout=["8"]).expect(1, timeout=150)
    failure = lab.status()["failure"]
    assert failure["rank"] == 3 and "load_batch" in failure["reason"], run
    assert failure["reason"].startswith("rank 3 on node2 kept the other ranks waiting")


@pytest.mark.skipif(SANITIZED, reason="a sanitizer must be loaded before libfaketime")
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_straggler_is_named_once_whatever_its_clock_says(lab, layout):
    (faketime,) = Path("/usr/lib").glob("*/faketime/libfaketime.so.1")
    skew = f"export LD_PRELOAD={faketime} FAKETIME=+7.3\n"
    lab[2].write(".bashrc", skew)
    last = 3 if layout == "groups" else 1
    run = start(lab, layout, "slow", "-xSLOWER=0.15", "--stall-timeout=60")
    await_text(run, rf"rank {last} on node2 is a straggler: the others wait for it \d+% of")
    status = lab.wait_for_status(lambda job: job["stragglers"])
    shares = [rank["wait_percent"] for rank in status["ranks"]]
    assert status["stragglers"] == [last] and shares[last] < 20 < min(shares[:last])
    assert re.search(r"WAIT.* slow ", lab.run("status", "last").out, re.S)
    assert run.err.count("straggler") == 1


def test_a_slow_host_is_named_with_the_throttling_of_its_gpu(lab):
    gpus = [each for each in with_gpus(lab.shared, 2, libraries=()) if "=PATH=" not in each]
    gpus.append(f"-xPATH+={lab.shared}/stand-ins")
    heat = "STAND_IN_VALUE=1:clocks_event_reasons.active=0x20\n"
    (lab.shared / "stand-ins/node2.state").write_text(heat)
    run = start(lab, "ddp", "slow-host", "-xSLOWER=0.15", *gpus)
    await_text(run, "host node2, with ranks 2-3, is a straggler.*its GPU 1 is slowed down by heat")


def test_finished_collectives_are_progress_unless_the_hook_is_off(local):
    local.write("watched.py", (ROOT / "tests/cluster/watched.py").read_text())
    # The shell prints while PyTorch loads, and is silent from then on.
    local.write("quiet.py", "import torch._dynamo; open('loaded', 'w'); import watched")
    script = "(until [ -e loaded ]; do echo; sleep 0.3; done) & exec python quiet.py ddp none"
    job = ["--stall-timeout=6s", "-xSTEPS=250", "sh", "-c", script]
    local.start(*job, env=TORCH).expect(0, timeout=150)
    (local.folder / "loaded").unlink()
    local.start("--no-torch-hook", *job, env=TORCH).expect(124, timeout=150)
