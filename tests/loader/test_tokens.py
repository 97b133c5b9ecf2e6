"""Windows of token files, and the number of batches in an epoch."""

import struct

from loader.ranks import reports, start, write_lines
from support.gpus import PYTHON


def test_windows_are_those_of_numpy_and_never_cross_files(local):
    body = """
        import numpy as np
        parts = np.split(np.arange(5410, dtype="u2"), [5003, 5010])
        if w.is_main:
            for at, part in enumerate(parts):
                part.tofile(f"{at}.bin")
                np.save(f"{at}.npy", part)
                open(f"{at}.headed", "wb").write(b"?" * 5 + part.tobytes())
        kinds = dict(bin={"dtype": "uint16"}, npy={}, headed={"dtype": "u2", "header_bytes": 5})
        Tokens = functools.partial(Loader, batch_size=4, tail="exact", format="tokens", window=17)
        for ending, stride, size in itertools.product(kinds, (None, 16, 40), (700, 1 << 29)):
            loader = Tokens(f"?.{ending}", stride=stride, round_bytes=size, **kinds[ending])
            batches = list(loader.epoch(0))
            assert len(batches) == loader.batches_per_epoch()
            assert all(each.dtype == "u2" and each.shape[1:] == (17,) for each in batches)
            found = np.concatenate(sum(w.allgather_object(batches), [])).tolist()
            expected = [
                part[at : at + 17].tolist()
                for part in parts
                for at in range(0, len(part) - 16, stride or 17)
            ]
            report(found != expected and sorted(found) == expected)
    """
    assert reports(local, 2, body, python=PYTHON) == [[True, True]] * 18


def test_tokens_that_would_be_misread_are_refused(local):
    local.write("odd.bin", bytes(101))
    local.write("even.bin", bytes(100))
    local.write("llm.bin", struct.pack("<I", 20240520) + bytes(2044))
    cases = {
        '"odd.bin", window=4, dtype="uint16"': "whole tokens",
        '"even.bin", window=4': "pass dtype",
        '"even.bin", dtype="uint16"': "window",
        '"even.bin", window=4, dtype="float32"': "float32",
        '"even.bin", window=2**40, dtype="uint16"': "128 MiB",
        '"llm.bin", window=4, dtype="uint16"': "header_bytes=1024",
        '"flat.npy", window=4, dtype="uint16"': "leave dtype out",
        '"square.npy", window=4': "flat array",
    }
    body = """
import numpy
numpy.save("flat.npy", numpy.arange(99))
numpy.save("square.npy", numpy.ones((9, 9), int))
Tokens = functools.partial(Loader, batch_size=1, format="tokens")
""" + "".join(f"report(error_of(lambda: Tokens({case})))\n" for case in cases)
    found = reports(local, 1, body, python=PYTHON)
    for words, [error] in zip(cases.values(), found, strict=True):
        assert words in error


def test_a_flat_array_and_an_epoch_without_batches_get_a_word(local):
    body = """
        import numpy
        if w.is_main:
            numpy.save("flat.npy", numpy.arange(100_000, dtype="u2"))
        next(Loader("flat.npy", 8).epoch(0))
        assert list(Loader("few.txt", 8, tail="drop").epoch(0)) == []
    """
    local.write("few.txt", "a\nb\n")
    run = start(local, 2, body, python=PYTHON).expect(0)
    assert run.err.count('format="tokens"') == 1 and run.err.count("no batch") == 1


def test_the_ranks_share_the_scan_for_the_number_of_batches(local):
    write_lines(local, "data", [40_000, 1, 60_000, 0, 7])
    body = """
        for tail in ("pad", "drop", "exact"):
            with Loader("data", 5, tail=tail, round_bytes=8 << 20) as loader:
                before = bytes_read()
                count = loader.batches_per_epoch()
                read = bytes_read() - before
                batches = loader.epoch(0)
                next(batches)
                assert loader.batches_per_epoch() == count == 1 + sum(1 for _ in batches)
                report([count, read])
    """
    total = sum(path.stat().st_size for path in (local.folder / "data").iterdir())
    found = reports(local, 3, body)
    assert [[count for count, _ in ranks] for ranks in found] == [
        [6668] * 3,
        [6667] * 3,
        [6668, 6667, 6667],
    ]
    assert all(read < total * 0.6 for ranks in found for _, read in ranks)
