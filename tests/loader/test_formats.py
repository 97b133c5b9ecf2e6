"""Each format, as people's tools write it, and what is wrong with files that cannot be read."""

import bz2
import csv
import gzip
import io
import json
import lzma
import subprocess
import tarfile

from loader.ranks import in_order, reports
from loader.reading import check_errors, read_all, tar_of
from support.gpus import PYTHON


def test_lines_however_they_are_saved(local):
    lines = [json.dumps({"at": at, "text": "é" * (at**3 % 301)}) for at in range(40)] + [" 7 "]
    clean = "\n".join(lines) + "\n"
    files = {
        "clean.jsonl": clean,
        "crlf.jsonl": clean.replace("\n", "\r\n"),
        "bom.ndjson": "\ufeff" + clean,
        "blank.txt": "\n\n" + clean.replace("\n", "\n \t\n\n"),
        "open.json": clean[:-1],
        "ALL [1].JSONL": "\ufeff\r\n" + clean.replace("\n", "\r\n\r\n")[:-4],
    }
    for name, text in files.items():
        local.write(name, text)
    assert read_all(local, files) == dict.fromkeys(files, (None, sorted(lines)))
    local.write("part-0", clean)
    assert read_all(local, ["part-0"], options="format='lines'")["part-0"][1] == sorted(lines)


def test_csv_however_it_is_saved(local):
    values = ["plain", "two\nlines", 'a "quote"', "", '"\n"', "a,b;c", "x\r\n\r\ny", "z" * 700]
    rows = [[str(at), values[at % 8], values[at % 5]] for at in range(45)]

    def written(**dialect):
        text = io.StringIO()
        csv.writer(text, **dialect).writerows([["id", "long\nname", "c"], *rows])
        return text.getvalue()

    files = {
        "crlf.csv": (written(), ","),
        "lf.csv": (written(lineterminator="\n"), ","),
        "bom.csv": ("\ufeff\r\n" + written(lineterminator="\r\n\r\n")[:-4], ","),
        "quoted.csv": (written(quoting=csv.QUOTE_ALL)[:-2], ","),
        "semicolons.csv": (written(delimiter=";"), ";"),
        "told.csv": ("sep=|\r\n" + written(delimiter="|"), "|"),
        "tabs.tsv": (written(delimiter="\t"), "\t"),
    }
    for name, (text, _) in files.items():
        local.write(name, text)
    for name, (header, records) in read_all(local, files).items():
        parsed = list(csv.reader([header, *records], delimiter=files[name][1]))
        assert parsed[0] == ["id", "long\nname", "c"], name
        assert sorted(parsed[1:]) == sorted(rows), name

    for name, text in enumerate(["", 'a,b\n1,5" nail\n2,x\n', "a,b", '"a","b"\r\n3,y\r\n']):
        local.write(f"parts/{name}.csv", text)
    assert read_all(local, ["parts"])["parts"] == ("a,b", ['1,5" nail', "2,x", "3,y"])


def test_large_lines_among_small_ones(local):
    lines = [f"{at}" + "x" * (at**3 % 9001 if at % 3 else at) for at in range(60)]
    local.write("mixed.txt", "\n".join(lines))
    body = """
        for round_bytes in (20000, 1 << 29):
            report(list(Loader("mixed.txt", 3, tail="exact", round_bytes=round_bytes).epoch(0)))
    """
    assert [sorted(in_order(each)) for each in reports(local, 3, body)] == [sorted(lines)] * 2


def test_a_large_csv_is_scanned_in_pieces(local):
    rows = [f'{at},"' + "line\n" * (at**2 % 70001) + '"' for at in range(0, 400, 29)]
    local.write("large.csv", "id,text\n" + "\n".join(rows))
    body = 'report(list(Loader("large.csv", 2, tail="exact", round_bytes=1 << 20).epoch(0)))'
    assert sorted(in_order(*reports(local, 2, body))) == sorted(rows)


def test_tar_in_every_dialect(local):
    samples = [
        {"__key__": f"v1.0/{'deep/' * (at % 3 * 12)}{at:03}", "cls": "", "seg.png": "p" * at * 97}
        for at in range(13)
    ]
    members = [("v1.0/", b"")]
    for sample in samples:
        for field in ("cls", "seg.png"):
            members.append((f"v1.0/._{field}", b"resource fork"))
            members.append((f"{sample['__key__']}.{field}", sample[field].encode()))
    kinds = {"pax": tarfile.PAX_FORMAT, "gnu": tarfile.GNU_FORMAT, "ustar": tarfile.USTAR_FORMAT}
    for name, kind in kinds.items():
        local.write(f"{name}.tar", tar_of(members, kind))
    local.write("joined.tar", tar_of(members[:9]) + tar_of([]) + tar_of(members[9:]))
    for name, content in members[1:]:
        local.write(name, content)
    subprocess.run(["tar", "--sort=name", "-cf", "tool.tar", "v1.0"], cwd=local.folder, check=True)
    names = [f"{name}.tar" for name in (*kinds, "joined", "tool")]
    for name, (_, records) in read_all(local, names, options="as_dicts=True").items():
        assert records == sorted(samples, key=str), name

    keys = []
    for record in read_all(local, ["pax.tar"])["pax.tar"][1]:
        with tarfile.open(fileobj=io.BytesIO(record.encode("latin-1"))) as archive:
            keys.append(archive.getnames()[0].removesuffix(".cls"))
    assert sorted(keys) == sorted(sample["__key__"] for sample in samples)


def test_bad_text_and_tar_files(local):
    whole = tar_of([(f"{at}.txt", b"x" * 600) for at in range(4)])
    files = {
        "named_plain.jsonl": (gzip.compress(b"{}\n"), "offset 0", "gzip"),
        "named_plain.csv": (bz2.compress(b"a\n"), "offset 0", "bzip2"),
        "named_plain.tar": (lzma.compress(whole), "offset 0", "xz"),
        "photo.jpg": (b"\xff\xd8\xff", "offset 0", "unknown", "set format"),
        "binary.txt": (b"abc\0def", "offset 3", "NUL"),
        "wide.csv": ("a,b\n".encode("utf-16"), "UTF-16"),
        "old_mac.txt": (b"a\rb\r", "offset 1", "CR alone"),
        "cut.jsonl": (b'{"a": 1}\n{"a": "}', "offset 9", "truncated"),
        "document.json": (b'[\n  {"a": 1}\n]\n', "not JSON Lines"),
        "document.jsonl": (b'[\r\n  {"a": 1}\r\n]\r\n', "offset 0", "not JSON Lines"),
        "cut_in_quote.csv": (b'a,b\n1,2\n3,"x\ny', "offset 10", "truncated"),
        "cut_in_row.csv": (b"a,b,c\n1,2,3\n4,5", "offset 12", "truncated"),
        "stray.tsv": (b'a\tb\n1\t"x\n2\t"y z\n', "offset 6", "stray"),
        "cut_in_file.tar": (whole[:2200], "offset 1536", "truncated", "'1.txt'"),
        "cut_in_header.tar": (whole[:1600], "offset 1536", "truncated"),
        "cut_between.tar": (whole[:3072], "offset 3072", "truncated"),
        "empty.tar": (b"", "offset 0", "truncated"),
        "damaged.tar": (whole[:1540] + b"?" + whole[1541:], "offset 1536", "damaged"),
        "text.tar": (b"words\n" * 200, "offset 0", "does not start as a tar"),
        "link.tar": (tar_of([("a.txt", b"x"), ("b.txt", None)]), "offset 1024", "link"),
        "twice.tar": (tar_of([("a.txt", b"x")] * 2), "offset 1024", "twice"),
        "apart.tar": (tar_of([(name, b"") for name in ("a.x", "b.x", "a.y")]), "--sort=name"),
    }
    for name, (content, *_) in files.items():
        local.write(name, content)
    cases = {name: words for name, (_, *words) in files.items()}
    for name in ("mixed/a.txt", "mixed/b.csv", "headers/a.csv", "headers/b.csv"):
        local.write(name, f"{name}\n1\n")
    (local.folder / "dangling.txt").symlink_to("nowhere")
    cases["mixed/*"] = ["a.txt", "b.csv", "one format"]
    cases["headers/*"] = ["a.csv", "b.csv", "header"]
    cases["dangling.txt"] = ["cannot be opened"]
    cases["nothing/*.txt"] = ["no file matches"]
    check_errors(local, cases)


def test_a_record_past_the_limit(local):
    limit = 128 << 20
    with (local.folder / "long.txt").open("wb") as file:
        file.writelines([b"a,b\n1,2\n", b"x" * (limit + 1), b"\n3,4\n"])
    (local.folder / "long.csv").symlink_to("long.txt")
    info = tarfile.TarInfo("film.mp4")
    info.size = limit
    with (local.folder / "long.tar").open("wb") as file:
        file.write(info.tobuf())
        file.truncate(limit + 2048)
    words = "limit of 128 MiB"
    cases = {"long.txt": ["offset 8", words], "long.csv": ["offset 8", words]}
    check_errors(local, {**cases, "long.tar": ["offset 0", words]})
    (local.folder / "long.txt").unlink()


def test_npy(local):
    body = """
        import numpy as np
        nested = [("é", "u1"), ("in'ner", [("x", ">f4", (2, 3)), ("t", "M8[s]")]), ("s", "U3")]
        kinds = [("i8", ()), ("f2", (3, 5)), ("u1", (3001,)), ("S9", ()), ([("名", "i8")], (2,))]
        kinds += [(np.dtype(nested, align=False), ()), (np.dtype([("a", "u1"), ("b", "i8")]), ())]
        for at, (dtype, shape) in enumerate(kinds):
            rows = np.zeros((53, *shape), dtype)
            rows.view("u1").reshape(53, -1)[:, 0] = np.arange(53)
            if w.is_main:
                for part, piece in enumerate((rows[:20], rows[:0], rows[20:])):
                    np.save(f"{at}-{part}.npy", piece)
            for round_bytes in (100, 20000, 1 << 29):
                loader = Loader(f"{at}-*.npy", 4, tail="exact", round_bytes=round_bytes)
                batches = list(loader.epoch(0))
                for batch in batches:
                    assert (batch.dtype, batch.shape[1:]) == (rows.dtype, shape)
                    assert batch.flags.writeable
                found = np.concatenate(sum(w.allgather_object(batches), []), dtype=rows.dtype)
                order = found.view("u1").reshape(53, -1)[:, 0]
                report(found.tobytes() == rows[order].tobytes() and sorted(order) == [*range(53)])
        if w.is_main:
            np.save("objects.npy", np.array([{}, []], object))
            np.save("fortran.npy", np.ones((3, 4)).T)
            np.save("scalar.npy", 1.0)
            np.savez("zipped.npz", np.ones(3))
    """
    assert reports(local, 2, body, python=PYTHON) == [[True, True]] * 21
    whole = (local.folder / "0-0.npy").read_bytes()
    local.write("cut.npy", whole[:-9])
    local.write("cut_early.npy", whole[:50])
    local.write("appended.npy", whole * 2)
    local.write("damaged.npy", whole.replace(b"(20,)", b"(2x,)"))
    cases = {
        "cut.npy": [f"offset {len(whole) - 9}", "after 18 of its 20 rows"],
        "cut_early.npy": ["offset 50", "truncated"],
        "appended.npy": [f"offset {len(whole)}", "more bytes"],
        "damaged.npy": ["header is damaged"],
        "objects.npy": ["pickled"],
        "fortran.npy": ["ascontiguousarray"],
        "scalar.npy": ["no rows"],
        "zipped.npz": ["zip"],
    }
    check_errors(local, cases)
    [[error]] = reports(local, 1, 'report(error_of(lambda: Loader("[01]-0.npy", 1)))')
    assert "row type" in error and "<i8" in error and "<f2" in error


def test_parquet(local):
    body = """
        import datetime, pyarrow as pa, pyarrow.parquet as pq
        fixed = dict(raw=b"\\0\\xff", day=datetime.date(2020, 1, 2))
        rows = [dict(at=at, text="é\\n" * at, more=[at, None], **fixed) for at in range(101)]
        table = pa.Table.from_pylist(rows)
        if w.is_main:
            pq.write_table(table[:70], "a.parquet", row_group_size=9, compression="zstd")
            pq.write_table(table[:0], "b.parquet")
            pq.write_table(table[70:], "c.parquet")
        every = lambda batches: sum(w.allgather_object(sum(batches, [])), [])
        for round_bytes in (10, 5000, 1 << 29):
            make = functools.partial(Loader, "?.parquet", 4, 0, "exact", round_bytes=round_bytes)
            loader, plain = make(as_dicts=True), make()
            found = every(loader.epoch(0))
            assert found != rows and sorted(found, key=lambda row: row["at"]) == rows
            as_json = [{**row, "raw": "AP8=", "day": "2020-01-02"} for row in found]
            assert [json.loads(row) for row in every(plain.epoch(0))] == as_json
            list(itertools.islice(plain.epoch(0), 3))
            loader.load_state_dict(plain.state_dict())
            report(len(every(loader.epoch(0))))
        if w.is_main:
            whole = open("a.parquet", "rb").read()
            open("cut.parquet", "wb").write(whole[:999])
            open("damaged.parquet", "wb").write(whole[:4] + bytes(100) + whole[104:])
        report(error_of(lambda: Loader("cut.parquet", 1)))
        report(error_of(lambda: list(Loader("damaged.parquet", 1).epoch(0))))
        next(loader.epoch(1))  # Python then ends while the next epoch is being read.
    """
    *counts, cut, damaged = reports(local, 2, body, python=PYTHON)
    assert counts == [[101 - 24] * 2] * 3
    assert all("'cut.parquet'" in each and "offset 999: it is truncated" in each for each in cut)
    assert all("'damaged.parquet'" in each and "offset 4: " in each for each in damaged)
    body = """
        sys.modules["pyarrow"] = None
        report(error_of(lambda: Loader("a.parquet", 1)))
    """
    assert all("pip install pyarrow" in each for each in reports(local, 2, body)[0])
