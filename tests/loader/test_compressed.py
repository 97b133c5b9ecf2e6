"""Shards that are compressed with gzip or zstd."""

import gzip
import json
import random

import pytest
from loader.ranks import global_batches, in_order, reports
from loader.reading import check_errors, read_all, tar_of, zstd
from support.running import SANITIZED

PACKERS = {"gz": gzip.compress, "zst": zstd}


def write_shards(machine, counts):
    """Writes gzip and zstd in turn, and returns all the lines."""
    every, noise = [], random.Random(1)
    for part, count in enumerate(counts):
        lines = [f"{part}-{at}-{noise.randbytes(at % 40).hex()}" for at in range(count)]
        ending, pack = list(PACKERS.items())[part % 2]
        machine.write(f"data/{part:03}.txt.{ending}", pack("\n".join(lines).encode()))
        every += lines
    return every


@pytest.mark.parametrize("ending", PACKERS)
def test_each_format_gives_the_records_of_the_plain_file(local, ending):
    pack = PACKERS[ending]
    lines = [json.dumps({"at": at, "text": "é" * (at**3 % 9001)}) for at in range(60)]
    rows = [f'{at},"two\nlines{"x" * (at**3 % 9001)}"' for at in range(60)]
    files = {
        "a.jsonl": ("\ufeff" + "\r\n\r\n".join(lines)).encode(),
        "a.csv": "\r\n".join(["id,text", *rows, ",", ""]).encode(),
        "a.tar": tar_of([(f"{at // 2}.{at % 2}", b"x" * at * 99) for at in range(60)]),
    }
    names = {}
    for name, data in files.items():
        local.write(name, data)
        local.write(f"{name}.{ending}", pack(data))
        pieces = (data[:1], b"", data[1:777], data[777:])
        local.write(f"joined-{name}.{ending}", b"".join(map(pack, pieces)))
        names[name] = (f"{name}.{ending}", f"joined-{name}.{ending}")
    found = read_all(local, [*files, *(each for pair in names.values() for each in pair)])
    assert [len(found[name][1]) for name in files] == [60, 60, 30]
    for name, packed in names.items():
        assert [found[each] for each in packed] == [found[name]] * 2, name


def test_each_record_comes_once_in_one_order_at_any_world_size(local):
    every = write_shards(local, [900, 0, 1, 5000, *[30] * 140])
    local.write("data/plain.txt", "plain\n")
    body = """
        loader = Loader("data", 12 // w.world_size, 5, "exact", round_bytes=40_000)
        for epoch in (0, 1):
            batches = list(loader.epoch(epoch))
            assert len(batches) == loader.batches_per_epoch()
            report(batches)
    """
    first, *others = ([in_order(each) for each in reports(local, n, body)] for n in (1, 2, 3))
    assert others == [first] * 2 and first[0] != first[1]
    assert sorted(first[0]) == sorted(first[1]) == sorted([*every, "plain"])
    assert len({record.split("-")[0] for record in first[0][:500]}) > 50


@pytest.mark.parametrize("tail", ["pad", "drop"])
def test_all_ranks_get_as_many_full_batches(local, tail):
    every = write_shards(local, [333, 70, 1])
    body = f"""
        loader = Loader("data", 7, tail="{tail}", round_bytes=900)
        report([loader.batches_per_epoch(), list(loader.epoch(0))])
    """
    [ranks] = reports(local, 3, body)
    steps = 20 if tail == "pad" else 19
    for count, batches in ranks:
        assert count == steps and list(map(len, batches)) == [7] * steps
    seen = set(in_order([batches for _, batches in ranks]))
    assert seen <= set(every) and len(seen) == min(len(every), steps * 21)


def test_resuming_after_any_batch_at_another_world_size(local):
    write_shards(local, [200, 3, 90, 0, 150])
    saving = """
        loader = Loader("data", 6, 3, round_bytes=3000)
        report([(batch, loader.state_dict()) for batch in loader.epoch(2)])
    """
    [ranks] = reports(local, 2, saving)
    batches = global_batches([[batch for batch, _ in own] for own in ranks])
    states = [state for _, state in ranks[0]]
    assert states == [state for _, state in ranks[1]]
    local.write("states.json", json.dumps(states))
    resuming = """
        loader = Loader("data", 4, 3, round_bytes=3000)
        for state in json.load(open("states.json"))[:-1]:
            for given in (state, {key: state[key] for key in state if key != "shards"}):
                loader.load_state_dict(given)
                report(list(loader.epoch(2)))
    """
    found = [global_batches(each) for each in reports(local, 3, resuming)]
    assert found == [batches[at:] for at in range(1, len(batches)) for _ in range(2)]


def test_a_resume_rereads_only_the_shards_that_were_open(local):
    noise = random.Random(2)
    for part in range(1000):
        text = "".join(noise.randbytes(500).hex() + "\n" for _ in range(20))
        local.write(f"data/{part}.txt.gz", gzip.compress(text.encode(), 1))
    total = sum(path.stat().st_size for path in (local.folder / "data").iterdir())
    body = """
        loader = Loader("data", 100, round_bytes=500_000)
        batches = loader.epoch(0)
        for _ in range(150):
            next(batches)
        state, expected = loader.state_dict(), next(batches)
        loader.close()
        loader = Loader("data", 100, round_bytes=500_000)
        before = bytes_read()
        loader.load_state_dict(state)
        assert next(loader.epoch(0)) == expected
        report(bytes_read() - before)
    """
    [[read]] = reports(local, 1, body)
    assert read < total * 0.3


@pytest.mark.skipif(SANITIZED, reason="the sanitizers hold freed memory")
def test_a_shard_far_larger_than_a_round_takes_bounded_memory(local):
    local.write("huge.txt.zst", zstd((b"x" * 999 + b"\n") * 10_000) * 40)
    body = """
        count = sum(map(len, Loader("huge.txt.zst", 100, round_bytes=4 << 20).epoch(0)))
        report([count, int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])])
    """
    for count, peak_kib in reports(local, 2, body)[0]:
        assert count == 200_000 and peak_kib < 80_000


@pytest.mark.parametrize("ending", PACKERS)
def test_damage_raises_on_every_rank(local, ending):
    pack, noise = PACKERS[ending], random.Random(3)
    whole = pack("".join(f"{noise.random()}\n" for _ in range(50_000)).encode())
    middle = len(whole) // 2
    files = {
        "cut.txt": (whole[:middle], "truncated"),
        "cut_at_end.txt": (whole[:-2], "truncated"),
        "cut_second.txt": (whole + whole[:9], "truncated"),
        "flipped.txt": (whole[:middle] + bytes([whole[middle] ^ 4]) + whole[middle + 1 :],),
        "trailing.txt": (whole + b"some words",),
        "empty.txt": (b"", "empty"),
        "plain.txt": (b"plain words\n", "not compressed"),
        "enormous.txt": (pack(b"x" * (1 << 20)) * 4000, "limit of 128 MiB"),
        "enormous.csv": (pack(b'a,b\n1,"') + pack(b"x\n" * (1 << 19)) * 4000, "128 MiB"),
        "page.jsonl": (pack(b"<!DOCTYPE html>\n<html>\n"), "HTML"),
        "cut.tar": (pack(tar_of([("a.txt", b"x" * 9000)])[:3000]), "truncated"),
        "rows.npy": (pack(b"\x93NUMPY\x01\x00"), "unpack"),
    }
    for name, (content, *_) in files.items():
        local.write(f"{name}.{ending}", content)
    check_errors(local, {f"{name}.{ending}": words for name, (_, *words) in files.items()})
