"""The hook on the oldest PyTorch that it watches, and on the release before that."""

import pytest
from cluster.test_looking_inside import await_text
from support.running import ROOT, TOOLS

WATCHED = ROOT / "tests/cluster/watched.py"


def using(torch):
    return {"PATH": f"{TOOLS / torch}/bin:/usr/bin:/bin"}


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("hang", r"all_reduce #\d+ in .* for rank 1 on localhost\n.*load_batch"),
        ("mismatch", r"different collectives:.*called broadcast of Float\[3\]"),
        ("slow", "rank 1 on localhost is a straggler"),
    ],
)
def test_the_oldest_supported_pytorch_is_watched(local, fault, said):
    options = ["-n2", "--barrier-warn=2s", "-xSLOWER=0.15"]
    run = local.start(*options, WATCHED, "ddp", fault, env=using("torch-oldest-watched"))
    await_text(run, said)


def test_an_older_pytorch_trains_as_it_does_without_the_hook(local):
    job = ["-n2", "-xSTEPS=200", WATCHED, "ddp", "none"]
    env = using("torch-unwatched")
    hooked = local.start(*job, env=env).expect(0, timeout=150)
    assert [rank["wait_percent"] for rank in local.status("last")["ranks"]] == [None, None]
    plain = local.start("--no-torch-hook", *job, env=env).expect(0, timeout=150)
    assert sorted(hooked.out.splitlines()) == sorted(plain.out.splitlines())
    assert len(hooked.err.splitlines()) == len(plain.err.splitlines()), hooked
