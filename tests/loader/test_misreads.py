"""Files that are easy to misread, beside what the formats' own readers make of them."""

import csv
import gzip

from loader.ranks import reports
from loader.reading import check_errors, read_all, tar_of
from support.gpus import PYTHON

TABLE = "id,name,score\n" + "".join(f"{at},name {at},0.{at}\n" for at in range(30))


def test_quotes_of_an_unquoted_tsv_never_merge_rows(local):
    text = 'id\ttext\n1\tplain\n2\t"Come in\n3\tshe said\n4\tand sit"\n5\tplain\n'
    local.write("clips.tsv", text)
    local.write("clips.tsv.gz", gzip.compress(text.encode()))
    names = ["clips.tsv", "clips.tsv.gz"]
    check_errors(local, dict.fromkeys(names, ("line 3", "quoting=False")))
    for options, quoting in (
        ("quoting=False", csv.QUOTE_NONE),
        ("quoting=True", csv.QUOTE_MINIMAL),
    ):
        expected = list(csv.reader(text.splitlines(True), delimiter="\t", quoting=quoting))
        for header, records in read_all(local, names, options=options).values():
            assert list(csv.reader([header, *records], delimiter="\t", quoting=quoting)) == expected


def test_rows_above_the_header_are_refused_or_skipped(local):
    above = {
        "title.csv": "Results of 2031\n",
        "padded.csv": "Results,,\n,,\n",
        "comments.csv": "# made by a tool, version 2\n# on Monday\n",
        "spaced.csv": '"Results, by name"\n\n',
    }
    local.write("clean.csv", TABLE)
    clean = read_all(local, ["clean.csv"])["clean.csv"]
    for name, text in above.items():
        local.write(name, text + TABLE)
        count = text.count("\n")
        check_errors(local, {name: ["line", f"skip_rows={count}"]})
        assert read_all(local, [name], options=f"skip_rows={count}")[name] == clean
    local.write("empty_rows.csv", ",,\n" + TABLE.replace("7\n", "7\n,,\r\n") + ",,\n,,")
    assert read_all(local, ["empty_rows.csv"])["empty_rows.csv"] == clean


def test_tar_gives_the_samples_of_webdataset(local):
    names = ["README", "__meta__/info.json", "a.JPEG", "a.cls", "v1.0/LICENSE", "v1.0/b.Seg.PNG"]
    local.write("a.tar", tar_of([(name, name.encode()) for name in names]))
    body = """
        import webdataset
        theirs = list(webdataset.WebDataset("a.tar", shardshuffle=False))
        [ours] = Loader("a.tar", 9, tail="exact", as_dicts=True).epoch(0)
        ours.sort(key=lambda sample: sample["__key__"])
        assert len(ours) == len(theirs) == 2 and ours[0]["JPEG"] == ours[0]["jpeg"] == b"a.JPEG"
        for own, other in zip(ours, theirs):
            fields = other.keys() - {"__url__", "__local_path__"}
            report(all(own[key] == other[key] for key in fields))
    """
    assert reports(local, 1, body, python=PYTHON) == [[True]] * 2


def test_a_folder_of_parquet_gives_the_rows_of_pyarrow(local):
    body = """
        import pyarrow as pa, pyarrow.parquet as pq
        labels = ["a", "b c/d", None]
        rows = [dict(at=at, label=labels[at % 3], year=2030 + at % 2) for at in range(30)]
        if w.is_main:
            pq.write_to_dataset(pa.Table.from_pylist(rows), "set", partition_cols=["label", "year"])
            for name in ("_SUCCESS", ".part.crc", "year=1/_committed"):
                os.makedirs(os.path.dirname(f"set/{name}"), exist_ok=True)
                open(f"set/{name}", "w").write("x")
        batches = list(Loader("set", 4, tail="exact", as_dicts=True).epoch(0))
        found = sum(w.allgather_object(sum(batches, [])), [])
        import pyarrow.dataset
        theirs = pyarrow.dataset.dataset("set", partitioning="hive").to_table().to_pylist()
        by_number = functools.partial(sorted, key=lambda row: row["at"])
        report(by_number(found) == by_number(theirs) == rows)
    """
    assert reports(local, 2, body, python=PYTHON) == [[True, True]]


def test_parquet_gives_valid_json_without_pandas(local):
    body = """
        import importlib.util
        assert importlib.util.find_spec("pandas") is None
        import pyarrow as pa, pyarrow.parquet as pq
        pq.write_table(pa.table({
            "odd": [[float("nan"), float("inf"), 1.5]],
            "span": pa.array([90_000_000_001], pa.duration("ns")),
            "moments": pa.array([[1_000_000_001]], pa.list_(pa.timestamp("ns"))),
        }), "a.parquet")
        report(json.loads(next(Loader("a.parquet", 1).epoch(0))[0]))
    """
    row = {
        "odd": [None, None, 1.5],
        "span": "P0DT0H1M30.000000001S",
        "moments": ["1970-01-01T00:00:01.000000001"],
    }
    assert reports(local, 1, body, python=PYTHON) == [[row]]


def test_what_a_failed_download_or_checkout_leaves_is_named(local):
    pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
    files = {
        "page.jsonl": ("<!DOCTYPE html>\n<html>\n<body>404</body>\n</html>\n", "HTML"),
        "page.csv": ("\n<html><head><title>Sign in</title></head>\n<body>\n", "HTML"),
        "bucket.tar": ('<?xml version="1.0"?>\n<Error><Code>AccessDenied</Code></Error>', "XML"),
        "pointer.txt": (pointer, "git lfs pull"),
        "pointer.parquet": (pointer, "git lfs pull"),
        "pointer.json.gz": (pointer, "git lfs pull"),
        "annex.csv": ("/annex/objects/SHA256E-s1--ab.csv\n", "git annex get"),
        "answer.jsonl": ('{"error":"Invalid credentials"}', "server's answer"),
        "missing.txt": ("404: Not Found", "server's answer"),
        "link.csv": ("../data/real.csv", "link"),
        "conflict.jsonl": ("{}\n<<<<<<< HEAD\n{}\n=======\n", "merge conflict"),
        "archive.jsonl": (tar_of([("a.txt", b"x")]), "tar data"),
        "preallocated.jsonl": (bytes(5000), "NUL"),
    }
    for name, (content, _) in files.items():
        local.write(name, content)
    cases = {name: [words] for name, (_, words) in files.items()}
    check_errors(local, {**cases, "s3://bucket/a.jsonl": ["URL"]})
