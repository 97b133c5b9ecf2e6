"""Finding the files, on one host and on several, and the loader's use and misuse."""

from loader.ranks import in_order, reports, write_lines
from support.running import PACKAGE


def test_files_on_every_host_on_some_or_on_one(make_lab):
    lab = make_lab(3)
    files = {f"{at}.txt": "".join(f"{at}-{line:0197}\n" for line in range(3000)) for at in range(4)}
    holders = {"0.txt": (1, 2), "1.txt": (1,), "2.txt": (2,), "3.txt": (1, 2)}  # Node 3 has none.
    for name, text in files.items():
        lab[1].write(f"all/{name}", text)
        for node in holders[name]:
            lab[node].write(f"spread/{name}", text)
        for node in lab.nodes:
            node.write(f"disk-{node.name}/{name}", text)
    lab[1].write("sizes/a.txt", "one\n")
    lab[3].write("sizes/a.txt", "three\n")
    lab[2].write("bytes/a.txt", "one\n")
    lab[3].write("bytes/a.txt", "two\n")
    lab[3].write("bad/a.csv", 'a\n"b\n')
    body = """
        os.chdir(os.environ["HOME"])
        for folder in ("all", "spread", "disk-" + os.environ["TRUN_HOST"]):
            with Loader(folder + "/*.txt", 100, tail="exact", round_bytes=1 << 20) as loader:
                report([[line[:2] + line[-4:] for line in batch] for batch in loader.epoch(0)])
        for folder in ("sizes", "bytes", "bad"):
            report(error_of(lambda: Loader(folder + "/*", 1)))
    """
    hosts = ("-H", "node1:2,node2:1,node3:1")
    one, spread, every, sizes, content, bad = reports(lab, 4, body, *hosts)
    assert one == spread == every
    assert sorted(in_order(one)) == [f"{at}-{line:04}" for at in range(4) for line in range(3000)]
    assert len({*sizes}) == len({*content}) == len({*bad}) == 1
    assert "'sizes/a.txt' on node1 has 4 bytes, but 'sizes/a.txt' on node3 has 6 bytes" in sizes[0]
    assert "on node2 and 'bytes/a.txt' on node3 hold different bytes" in content[0]
    assert "'bad/a.csv' on node3, offset 2" in bad[0]
    lab.assert_clean()


def test_a_file_that_several_ranks_have_is_read_once(local):
    for folder in "abc":
        local.write(f"{folder}/data.txt", (b"x" * 99 + b"\n") * 200000)
    body = """
        os.chdir("abc"[w.rank])
        before = bytes_read()
        loader = Loader("data.txt", 1000, tail="exact", round_bytes=4 << 20)
        report((sum(map(len, loader.epoch(0))), bytes_read() - before))
    """
    counts, read = zip(*reports(local, 3, body)[0])
    assert sum(counts) == 200000
    assert sum(read) < 20e6 * 1.35  # With the next epoch's first round, and blocks' last lines.
    assert min(read) > 20e6 / 4


def test_patterns(local):
    names = ["d/08.txt", "d/09.txt", "d/10.txt", "d/sub/a.txt", "d/sub/deep/b.txt", "e/{x,y}.txt"]
    for name in (*names, "d/.hidden.txt"):
        local.write(name, name)
    cases = [
        ("d", names[:3]),
        ("./d//*.txt", names[:3]),
        (str(local.folder / "d/0[89].txt"), names[:2]),
        ("d/{09..10}.txt", names[1:3]),
        ("d/**/*.txt", names[:5]),
        ("d/sub/**", names[3:5]),
        ("*/s?b/{a,deep/b}.txt", names[3:5]),
        ("e/{x,y}.txt", names[5:]),
        (["e", "d/08.txt", "./d/0*"], [*names[:2], names[5]]),
        ("~/project/d/10.txt", names[2:3]),
    ]
    body = f"""
        import pathlib
        for pattern in {[pattern for pattern, _ in cases]} + [pathlib.Path("d").glob("1*")]:
            report(list(Loader(pattern, 1, tail="exact").epoch(0)))
        report(list(Loader([f"d/0{{8 + w.rank}}.txt"], 1, tail="exact").epoch(0)))
        report(error_of(lambda: Loader("d/{{09..11}}.txt", 1)))
    """
    *found, missing = reports(local, 2, body)
    expected = [matches for _, matches in cases] + [names[2:3], names[:2]]
    assert [sorted(in_order(each)) for each in found] == expected
    assert all("no file matches 'd/11.txt'" in each for each in missing)


def test_a_file_that_changes_stops_all_ranks_at_one_batch(local):
    lines = write_lines(local, "data", [3000, 3000])
    body = """
        loader = Loader("data", 10, tail="exact", round_bytes=5000)
        batches = loader.epoch(0)
        seen = [next(batches)]
        if w.is_main:
            os.rename("data/00001.txt", "moved")
        w.barrier()
        report([error_of(lambda: seen.extend(batches)), len(seen)])
        if w.is_main:
            os.rename("moved", "data/00001.txt")
        w.barrier()
        loader.load_state_dict(loader.state_dict())
        report(seen + list(loader.epoch(0)))
    """
    stops, batches = reports(local, 3, body)
    assert stops == stops[:1] * 3
    assert "'data/00001.txt'" in stops[0][0] and "no such file" in stops[0][0]
    assert sorted(in_order(batches)) == sorted(lines)


def test_misuse_is_refused_and_costs_nothing(local):
    write_lines(local, "data", [10])
    body = """
        import copy
        counts = lambda: [len(os.listdir("/proc/self/" + name)) for name in ("fd", "task")]
        before = counts()
        # ThreadSanitizer starts a thread of its own beside the first one.
        before[1] += "libtsan" in open("/proc/self/maps").read()
        loader = Loader("data", 1)
        old = loader.epoch(0)
        for call, words in [
            (lambda: Loader("data", 0), "batch_size is 0"),
            (lambda: Loader("data", 1.5), "batch_size is 1.5"),
            (lambda: Loader("data", 2**30), "from 1 to 16777216"),
            (lambda: Loader("data", 1, round_bytes=2**50), "limit for 2 ranks is 64 GiB"),
            (lambda: Loader("data", 1, tail="wrap"), "not one of pad, drop, exact"),
            (lambda: Loader("data", 1, as_dicts=True), "is for tar and Parquet"),
            (lambda: Loader([], 1), "list of files is empty"),
            (lambda: Loader(7, 1), "a path or a pattern"),
            (lambda: Loader("{0..9999}{0..9999}", 1), "limit of 4194304 files"),
            (lambda: trun.ShuffleLoader("data", 1, 1), "is a trun.Worker"),
            (lambda: Loader("data", 1, seed=w.rank), "has seed=0, but rank 1"),
            (lambda: loader.epoch(-1), "the epoch is -1"),
            (lambda: next(loader.epoch(w.rank)), "begins epoch 0, but rank 1"),
            (lambda: next(old), "a later epoch()"),
        ]:
            assert words in (error := error_of(call)), error
        batches = loader.epoch(0)
        if (child := os.fork()) == 0:
            sys.exit("not to a fork" not in error_of(lambda: next(batches)))
        assert os.waitpid(child, 0)[1] == 0
        assert len(list(batches)) == 5
        loader.close()
        assert "is closed" in error_of(lambda: loader.epoch(0))
        while counts() != before:
            time.sleep(0.01)
        report(loader.state_dict()["round"])
    """
    assert reports(local, 2, body) == [[1, 1]]


def test_outside_a_job(local):
    local.write("data.txt", "a\nb\nc\n")
    script = """import trun
with trun.Worker() as w:
    loader = trun.ShuffleLoader(w, "data.txt", batch_size=3)
    print(sorted(*loader.epoch(0)))
loader.epoch(1)"""
    run = local.spawn("python3", "-B", "-c", script, env=PACKAGE).expect(1)
    assert run.out == "[b'a', b'b', b'c']\n"
    assert "this ShuffleLoader is closed" in run.err
