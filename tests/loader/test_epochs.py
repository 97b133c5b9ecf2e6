"""What an epoch gives: every record, in an order that only the seed, epoch and data decide."""

import collections
import json

import pytest
from loader.ranks import global_batches, in_order, reports, start, write_lines
from support.gpus import PYTHON
from support.running import ROOT, SANITIZED

FIXTURE = ROOT / "tests/fixtures/loader-v1"
SHAPES = {
    "none": [0, 0],
    "one": [0, 1],
    "fewer_than_ranks": [2],
    "one_batch": [15],
    "prime": [101, 0, 7, 1, 102],
    "one_huge": [20011],
    "thousands_of_tiny": [1, 2, 0] * 700 + [1],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_tails(local, shape):
    lines = write_lines(local, "data", SHAPES[shape])
    body = f"""
        for round_bytes in (1 << 29, {max(len(lines) * 2, 8)}, {max(len(lines) // 9, 40)}):
            for tail in ("exact", "drop", "pad"):
                report(list(Loader("data/*.txt", 5, 1, tail, round_bytes=round_bytes).epoch(0)))
    """
    found = reports(local, 3, body)
    assert len(found) == 9
    for exact, drop, pad in zip(*[iter(found)] * 3):
        order = in_order(exact)
        assert sorted(order) == sorted(lines)
        assert all(batch for own in exact for batch in own)
        for by_rank, steps in ((drop, len(lines) // 15), (pad, -(-len(lines) // 15))):
            assert [[len(batch) for batch in own] for own in by_rank] == [[5] * steps] * 3
        assert in_order(drop) == order[: len(lines) // 15 * 15]
        assert in_order(pad)[: len(lines)] == order
        repeats = collections.Counter(in_order(pad)[len(lines) :])
        assert set(repeats) <= set(lines)
        assert len(lines) < 15 or set(repeats.values()) <= {1}


def test_any_world_size_sees_the_same_global_batches(local):
    write_lines(local, "data", [1009, 13, 500])
    body = """
        for tail in ("exact", "pad", "drop"):
            loader = Loader("data", 12 // w.world_size, 7, tail, round_bytes=5000)
            report(list(loader.epoch(0)))
            report(list(loader.epoch(1)))
    """
    seen = [[global_batches(each) for each in reports(local, n, body)] for n in (1, 2, 3, 4)]
    assert seen[0] == seen[1] == seen[2] == seen[3]
    assert seen[0][0] != seen[0][1]


def test_the_order_and_the_state_are_those_of_version_1(local):
    pinned = json.loads((FIXTURE / "expected.json").read_text())
    local.write("many.txt", "".join(f"{at}\n" for at in range(200003)))
    body = f"""
        labels = lambda batch: [bytes(record)[:8].rstrip(b"\\0") for record in batch]
        for name, pinned in json.load(open("{FIXTURE}/expected.json")).items():
            path = name if name == "many.txt" else "{FIXTURE}/" + name
            loader = Loader(path, 2, 2024, "pad", round_bytes=pinned["state"]["round_bytes"])
            batches = loader.epoch(3)
            report([labels(batch) for batch in itertools.islice(batches, 3)])
            report(loader.state_dict())
            loader.load_state_dict(pinned["state"])
            report([labels(batch) for batch in loader.epoch(3)][-3:])
    """
    found = iter(reports(local, 2, body, python=PYTHON))
    for name, expected in pinned.items():
        head, states, tail = next(found), next(found), next(found)
        assert in_order(head) == expected["first"], name
        assert states == [expected["state"]] * 2, name
        assert in_order(tail) == expected["last"], name


def test_one_round_is_a_uniform_shuffle(local):
    local.write("data/a.txt", "a\nb\n")
    local.write("data/b.txt", "c\nd\n")
    body = """
        loader = Loader("data", 2)
        report([batch for epoch in range(2400) for batch in loader.epoch(epoch)])
    """
    orders = collections.Counter(map(tuple, global_batches(*reports(local, 2, body))))
    assert len(orders) == 24
    assert sum((count - 100) ** 2 / 100 for count in orders.values()) < 50  # Chi-square, p = 0.001.


def test_a_round_draws_from_all_over_sorted_data(local):
    local.write("sorted.txt", "".join(f"{at // 200:03} {at:06}\n" for at in range(200000)))
    body = """
        loader = Loader("sorted.txt", 128, tail="drop", round_bytes=220000)
        report([[line[:3] for line in batch] for batch in loader.epoch(0)])
    """
    labels = [len(set(batch)) for batch in global_batches(*reports(local, 2, body))]
    assert sum(labels) / len(labels) > 0.88 * 226  # A full permutation has 226 in a batch.


def test_ranks_may_leave_an_epoch_at_any_batch(local):
    lines = write_lines(local, "data", [700, 300])
    body = """
        import array
        loader = Loader("data", 4, tail="exact", round_bytes=1500)
        report(list(loader.epoch(1)))
        ways = [0] * 3, [7] * 3, [1, 40, 80], [84, 2, 9]
        for epoch, stops in itertools.product((0, 1, 5), ways):
            for step, batch in enumerate(loader.epoch(epoch)):
                if step == stops[w.rank]:
                    break
            assert w.allreduce(array.array("i", [1]))[0] == 3
            loader.epoch(9)
            report(list(loader.epoch(1)))
        list(itertools.islice(loader.epoch(2), 50 * w.rank))
        w.barrier()
    """
    first, *others = reports(local, 3, body)
    assert sorted(in_order(first)) == sorted(lines)
    assert others == [first] * 12


def test_loaders_and_collectives_do_not_disturb_each_other(local):
    lines = write_lines(local, "data", [3001])
    body = """
        import array, threading
        train, other = (Loader("data", 50, seed, round_bytes=4000) for seed in (1, 2))
        beside, own = [], []
        thread = threading.Thread(target=lambda: beside.extend(other.epoch(0)))
        thread.start()
        for step, batch in enumerate(train.epoch(0)):
            own.append(batch)
            assert w.allreduce(array.array("i", [step] * 20000))[-1] == 2 * step
            w.barrier()
        thread.join()
        report(own)
        report(beside)
    """
    own, beside = map(in_order, reports(local, 2, body))
    assert set(own) == set(beside) == set(lines)
    assert own != beside


def test_the_next_epoch_is_read_ahead(local):
    write_lines(local, "data", [20000])
    body = """
        loader = Loader("data", 100)
        size, before = os.path.getsize("data/00000.txt"), bytes_read()
        batches = loader.epoch(0)
        next(batches)
        while bytes_read() - before < 2 * size:
            time.sleep(0.05)
        print("read twice")
    """
    start(local, 1, body).wait_for("read twice").expect(0)


def test_memory_is_a_share_of_three_rounds_wherever_the_files_are(local):
    local.write("only_0/data.txt", (b"x" * 199 + b"\n") * 800000)
    (local.folder / "empty").mkdir()
    body = """
        peak = lambda: int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) >> 10
        os.chdir("empty" if w.rank else "only_0")
        before = peak()
        loader = Loader("*.txt", 256, tail="exact", round_bytes=32 << 20)
        report((sum(map(len, loader.epoch(0))), peak() - before))
    """
    counts, mebibytes = zip(*reports(local, 4, body)[0])
    assert sum(counts) == 800000
    assert max(mebibytes) < 3 * 32 / 4 + 8 or SANITIZED


def test_a_late_rank_is_named(local):
    write_lines(local, "data", [100])
    body = """
        with trun.Worker(timeout=3) as hasty:
            loader = trun.ShuffleLoader(hasty, "data", 1)
            if w.rank != 1:
                print(error_of(lambda: next(loader.epoch(0))))
            w.barrier()
    """
    run = start(local, 3, body)
    run.expect(0)
    assert len(run.lines) == 2
    for line in run.lines:
        assert (
            "TimeoutError: ShuffleLoader's next round timed out after 3s waiting for rank 1" in line
        )


def test_a_rank_that_leaves_is_named(local):
    write_lines(local, "data", [5000])
    body = """
        loader = Loader("data", 1, round_bytes=2000)
        for step, batch in enumerate(loader.epoch(0)):
            if (w.rank, step) == (2, 10):
                sys.exit(0)
    """
    run = start(local, 3, body).expect(1)
    assert "PeerError: ShuffleLoader's next round cannot finish: rank 2" in run.err


def test_a_signal_reaches_a_waiting_rank_which_can_save_its_state(local):
    write_lines(local, "data", [100])
    body = """
        loader = Loader("data", 1)
        def stop(*_):
            raise KeyboardInterrupt(loader.state_dict()["epoch"])
        if w.rank == 0:
            signal.signal(signal.SIGALRM, stop)
            batches = loader.epoch(4)
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                next(batches)
            except KeyboardInterrupt as interrupt:
                print("stopped in epoch", interrupt)
        w.barrier()
    """
    assert start(local, 2, body).expect(0).out == "stopped in epoch 4\n"
