"""Reads files whole through the loader, and makes files to read."""

import io
import subprocess
import tarfile

from loader.ranks import in_order, reports

ROUND_SIZES = (40, 3000, 50000, 1 << 29)


def read_all(local, names, *, options=""):
    """By file: its header, and its records, which every size of round must agree on."""
    body = f"""
        for name, round_bytes in itertools.product({list(names)}, {ROUND_SIZES}):
            loader = Loader(name, 3, tail="exact", round_bytes=round_bytes, {options})
            report([loader.header, list(loader.epoch(0))])
    """
    found, results = iter(reports(local, 2, body)), {}
    for name in names:
        runs = [next(found) for _ in ROUND_SIZES]
        records = [sorted(in_order([own for _, own in run]), key=str) for run in runs]
        assert records == records[:1] * len(runs), name
        results[name] = (runs[0][1][0], records[0])
    return results


def check_errors(local, cases, python="python3"):
    """`cases` gives the words that each pattern's error must have, on every rank."""
    body = f"""
        for name in {list(cases)}:
            report(error_of(lambda: list(Loader(name, 2).epoch(0))))
    """
    found = reports(local, 2, body, python=python)
    assert len(found) == len(cases)
    for (name, words), (first, second) in zip(cases.items(), found):
        assert first is not None and first == second, name
        assert all(each in first for each in (name.rstrip("*"), *words)), first


def tar_of(members, kind=tarfile.PAX_FORMAT):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w", format=kind) as archive:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content or "")
            info.type = tarfile.DIRTYPE if name.endswith("/") else tarfile.REGTYPE
            if content is None:
                info.type, info.linkname = tarfile.SYMTYPE, "elsewhere"
            archive.addfile(info, io.BytesIO(content or b""))
    return data.getvalue()


def zstd(data, *options):
    return subprocess.run(
        ["zstd", "-c", *options], input=data, capture_output=True, check=True
    ).stdout
