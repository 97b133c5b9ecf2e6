"""Saving a place, and going on from it."""

import json
import os
import signal

import pytest
from loader.ranks import global_batches, in_order, reports, write_lines
from support.gpus import PYTHON
from support.running import ROOT, TORCH_BIN


def test_every_batch_can_be_resumed_at_any_world_size(local):
    write_lines(local, "data", [211, 3, 90])
    cases = "itertools.product(('exact', 'pad', 'drop'), (100, 900, 1 << 20))"
    saving = f"""
        for tail, round_bytes in {cases}:
            loader = Loader("data", 6, 5, tail, round_bytes=round_bytes)
            batches = loader.epoch(2)
            steps = [(None, loader.state_dict())] + [(b, loader.state_dict()) for b in batches]
            report(steps + [(None, loader.state_dict())])
    """
    saved = reports(local, 2, saving)
    states = [[state for _, state in by_rank[0]] for by_rank in saved]
    whole = [global_batches([[b for b, _ in own if b] for own in by_rank]) for by_rank in saved]
    for by_rank in saved:
        assert [state for _, state in by_rank[1][:-1]] == [
            state for _, state in by_rank[0][: len(by_rank[1]) - 1]
        ]
        assert by_rank[0][-1] == by_rank[1][-1]
    assert max(len(json.dumps(state)) for each in states for state in each) < 256
    local.write("states.json", json.dumps(states))
    resuming = f"""
        for (tail, round_bytes), states in zip({cases}, json.load(open("states.json"))):
            loader = Loader("data", 4, 5, tail, round_bytes=round_bytes)
            for state in states:
                loader.load_state_dict(state)
                assert loader.state_dict() == state
                report(list(loader.epoch(2)))
    """
    found = [global_batches(each) for each in reports(local, 3, resuming)]
    assert found == [each[done:] for each in whole for done in range(len(each) + 2)]


def test_a_state_holds_for_one_epoch_and_any_batch_size(local):
    write_lines(local, "data", [500])
    body = """
        make = lambda size: Loader("data", size, -1, "exact", round_bytes=2000)
        loader = make(5)
        report(list(loader.epoch(0)))
        report(list(loader.epoch(1)))
        list(itertools.islice(loader.epoch(0), 9))
        state, loader = json.loads(json.dumps(loader.state_dict())), make(7)
        loader.load_state_dict(state)
        report(list(loader.epoch(0)))
        report(list(loader.epoch(0)))
        loader.load_state_dict(state)
        report(list(loader.epoch(1)))
    """
    zero, one, resumed, again, following = map(in_order, reports(local, 2, body))
    assert (resumed, again, following) == (zero[90:], zero, one)


def test_resuming_reads_no_earlier_round(local):
    local.write("data.txt", (b"x" * 99 + b"\n") * 400000)
    body = """
        make = lambda: Loader("data.txt", 1000, round_bytes=4 << 20)
        with make() as loader:
            list(itertools.islice(loader.epoch(0), 365))
        before, resumed = bytes_read(), make()
        resumed.load_state_dict(loader.state_dict())
        report((len(list(resumed.epoch(0))), bytes_read() - before))
    """
    [[(batches, read)]] = reports(local, 1, body)
    assert batches == 35
    assert read < 2.3 * 4e6  # The last of ten rounds, and the next epoch's first.


def test_a_state_that_does_not_fit_is_refused(local):
    write_lines(local, "data", [2000, 2000])
    body = """
        import shutil
        loader = Loader("data", 4)
        next(loader.epoch(0))
        state = loader.state_dict()

        def resume(state, **options):
            other = Loader("copy", 4, **options)
            other.load_state_dict(state)
            next(other.epoch(0))

        def changed(change):
            w.barrier()
            if w.is_main:
                shutil.rmtree("copy", ignore_errors=True)
                shutil.copytree("data", "copy")
                with open("copy/00001.txt", "r+b") as file:
                    change(file)
            report(error_of(lambda: resume(state)))

        changed(lambda file: file.truncate(5000))
        changed(lambda file: file.write(b"7"))
        changed(lambda file: (file.seek(5000), file.write(b"?")))
        changed(lambda file: os.remove(file.name))
        changed(lambda file: None)
        report(error_of(lambda: resume(state, seed=1)))
        report(error_of(lambda: resume(state, round_bytes=9000)))
        for damaged in ({"version": 2}, {}, None, {**state, "offset": -1}, {**state, "round": 9}):
            report(error_of(lambda: resume(damaged)))
        report(error_of(lambda: resume({**state, "offset": 10**9})))
        report(error_of(lambda: resume({**state, "offset": 8 + 8 * w.rank})))
    """
    expected = ["data has changed"] * 2 + ["round 0 of epoch 0 has changed", "data has changed"]
    expected += [None, "pass seed=0", "pass round_bytes=536870912", "has version 2"]
    expected += ["no valid 'version'"] * 2 + [
        "no valid 'offset'",
        "no round 9",
        "cannot be resumed",
    ]
    expected += ["resumes epoch 0 at record 16 of round 0"]
    found = reports(local, 2, body)
    assert len(found) == len(expected)
    for (first, second), words in zip(found, expected):
        assert first == second
        assert first is None if words is None else words in first


def test_the_template_goes_on_after_a_rank_is_killed(local):
    local.run("init", "loader")
    script = (local.folder / "train.py").read_text()
    env = {"PATH": f"{TORCH_BIN}:/usr/bin:/bin"}
    whole = local.run("-n", "2", "--prefix=", "train.py", env=env).out.splitlines()
    assert whole[-2].endswith("loss 0.000000")
    assert whole[-1].startswith("finished after 501 steps")
    weights = (local.folder / "out/checkpoint.pt").read_bytes()
    (local.folder / "out/checkpoint.pt").unlink()

    # Rank 1 stands still in the first epoch, so that the kill cannot miss it.
    stop = "step += 1\n            if (w.attempt, w.rank, step) == (0, 1, 70):"
    stop += " print('pid', os.getpid()); __import__('signal').pause()"
    local.write("train.py", script.replace("step += 1", stop))
    run = local.start("-n", "2", "--prefix=", "--max-restarts", "1", "train.py", env=env)
    os.kill(run.pids(1)[0], signal.SIGKILL)
    lines = run.expect(0, timeout=120).out.splitlines()
    assert "resuming after step 50, in epoch 0" in lines
    assert [line for line in lines if not line.startswith(("pid", "resuming"))] == whole
    assert (local.folder / "out/checkpoint.pt").read_bytes() == weights


@pytest.mark.parametrize("fixture", ["loader-v1-misread", "loader-v1-shards"])
def test_stored_states_resume_on_the_same_records(local, fixture):
    """trun 0.1 saved the first fixture's states, for files that are now read differently."""
    folder = ROOT / "tests/fixtures" / fixture
    body = f"""
        os.chdir("{folder}")
        for name, pinned in json.load(open("expected.json")).items():
            loader = Loader(name, 2, 7, "exact", **pinned["options"])
            loader.load_state_dict(pinned["state"])
            report([[bytes(each)[:20].rstrip(b"\\0") for each in own] for own in loader.epoch(1)])
    """
    pinned = json.loads((folder / "expected.json").read_text())
    found = reports(local, 2, body, python=PYTHON)
    assert list(map(in_order, found)) == [each["rest"] for each in pinned.values()]
