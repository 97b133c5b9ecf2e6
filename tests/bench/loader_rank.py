"""A rank of the loader's benchmark. Rank 0 prints the result as JSON."""

import collections
import glob
import itertools
import json
import math
import mmap
import os
import random
import re
import statistics
import sys
import tarfile
import time
import zlib
from pathlib import Path

import trun
from bench.measuring import medians

BATCH = 256
EPOCHS = 2
w = trun.Worker()
files = sorted(glob.glob(sys.argv[2] + "/*"))


def timed(epochs):
    """The records of all ranks, and the seconds of the slowest."""
    w.barrier()
    began = time.perf_counter()
    records = sum(len(batch) for epoch in epochs() for batch in epoch)
    counts, seconds = zip(*w.allgather_object((records, time.perf_counter() - began)))
    return sum(counts), max(seconds)


def speeds(contenders):
    def measure(epochs):
        records, seconds = timed(epochs)
        return records / seconds

    return medians({name: lambda e=each: measure(e) for name, each in contenders.items()}, 3)


def with_trun(epochs=EPOCHS, data=files, **options):
    """Making the loader, with its scan, is part of the time."""
    with trun.ShuffleLoader(w, data, BATCH, tail="exact", **options) as loader:
        yield from map(loader.epoch, range(epochs))


def floor(records_in):
    """Each rank only reads its half of the files into memory, in order, once an epoch."""
    for _ in range(EPOCHS):
        held = [Path(name).read_bytes() for name in files[w.rank :: w.world_size]]
        yield map(records_in, held)


class IndexedLines:
    """The index is built before the clock starts."""

    def __init__(self):
        self.files = [open(name, "rb", buffering=0) for name in files]  # noqa: SIM115
        self.index = []
        for number, name in enumerate(files):
            offset = 0
            with open(name, "rb") as file:
                for line in file:
                    self.index.append((number, offset, len(line) - 1))
                    offset += len(line)

    def __len__(self):
        return len(self.index)

    def __getitem__(self, at):
        number, offset, size = self.index[at]
        file = self.files[number]
        file.seek(offset)
        return file.read(size)


class MappedLines(IndexedLines):
    def __init__(self, plain):
        self.index = plain.index
        self.maps = [mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) for file in plain.files]

    def __getitem__(self, at):
        number, offset, size = self.index[at]
        return self.maps[number][offset : offset + size]


def lines():
    from torch.utils.data import DataLoader, DistributedSampler

    def with_torch(data):
        sampler = DistributedSampler(data, w.world_size, w.rank)
        loader = DataLoader(data, BATCH, sampler=sampler, collate_fn=list)
        for epoch in range(EPOCHS):
            sampler.set_epoch(epoch)
            yield loader

    plain = IndexedLines()
    mapped = MappedLines(plain)
    return speeds(
        {
            "trun": with_trun,
            "trun, in rounds of 32 MiB": lambda: with_trun(round_bytes=32 << 20),
            "DataLoader, seek and read": lambda: with_torch(plain),
            "DataLoader, mmap": lambda: with_torch(mapped),
            "no shuffle: read whole files, and split": lambda: floor(bytes.splitlines),
        }
    )


def tar():
    import webdataset

    def with_webdataset():
        data = webdataset.WebDataset(files, shardshuffle=8, nodesplitter=webdataset.split_by_node)
        return [data.shuffle(1000).listed(BATCH)] * EPOCHS

    with tarfile.open(files[0]) as archive:
        samples = range(len(archive.getnames()) // 2)
    return speeds(
        {
            "trun": lambda: with_trun(as_dicts=True),
            "trun, in rounds of 32 MiB": lambda: with_trun(as_dicts=True, round_bytes=32 << 20),
            "WebDataset": with_webdataset,
            "no shuffle: read whole files, unparsed": lambda: floor(lambda _: samples),
        }
    )


def compressed():
    os.environ["HF_HUB_OFFLINE"] = "1"
    import datasets
    import datasets.distributed
    import zstandard

    def stream():
        data = datasets.load_dataset("json", data_files=files, split="train", streaming=True)
        data = data.shuffle(seed=0, buffer_size=10_000)
        return datasets.distributed.split_dataset_by_node(data, w.rank, w.world_size)

    # The peer's rate is steady, so a part of the epoch serves.
    def in_batches():
        yield (batch["text"] for batch in itertools.islice(stream().iter(BATCH), 2000))

    def one_by_one():
        yield ([row] for row in itertools.islice(stream(), 100_000))

    def unpack(name):
        decoder = (
            zlib.decompressobj(31)
            if name.endswith("gz")
            else zstandard.ZstdDecompressor().decompressobj()
        )
        with open(name, "rb") as file:
            while piece := file.read(1 << 16):
                decoder.decompress(piece)
        return range(2_000_000 // len(files))

    return speeds(
        {
            "trun": lambda: with_trun(1),
            "datasets, streaming in batches": in_batches,
            "datasets, streaming one by one": one_by_one,
            "only decompressing": lambda: [map(unpack, files[w.rank :: w.world_size])],
        }
    )


def tokens():
    import numpy

    window = 1024
    mapped = numpy.memmap(files[0], "uint16", "r")
    steps = len(mapped) // window // BATCH // w.world_size

    def stacked(data):
        starts = numpy.random.default_rng(w.rank).integers(len(data) - window, size=(steps, BATCH))
        return [(numpy.stack([data[at : at + window] for at in row.tolist()]) for row in starts)]

    options = {"format": "tokens", "dtype": "uint16", "window": window}
    return speeds(
        {
            "trun": lambda: with_trun(**options),
            "trun, in rounds of 32 MiB": lambda: with_trun(round_bytes=32 << 20, **options),
            "memmap, stacked": lambda: stacked(mapped),
            "memmap as a plain array, stacked": lambda: stacked(numpy.asarray(mapped)),
        }
    )


def mean_entropy(labels):
    """Over the full batches of all ranks."""
    labels, own = list(labels), []
    for start in range(0, len(labels) - BATCH + 1, BATCH):
        counts = collections.Counter(labels[start : start + BATCH]).values()
        own.append(-sum(count / BATCH * math.log2(count / BATCH) for count in counts))
    return statistics.fmean(itertools.chain(*w.allgather_object(own)))


def quality():
    import webdataset

    def label_of(line):
        return line[11:14]

    shards = [list(map(label_of, Path(name).read_bytes().splitlines())) for name in files]
    every = list(itertools.chain(*shards))
    round_records = len(every) // 10
    random.Random(0).shuffle(every)
    random.Random(0).shuffle(shards)
    held = 3 * round_records // w.world_size  # As many as a rank of trun holds.
    shuffle = webdataset.shuffle(held, initial=held, rng=random.Random(w.rank))

    def labels(data):
        for epoch in with_trun(1, data, round_bytes=round_records * 200):
            yield from (label_of(line) for batch in epoch for line in batch)

    return {
        "full permutation": mean_entropy(every[w.rank :: w.world_size]),
        "trun": mean_entropy(labels(files)),
        "trun, from zstd": mean_entropy(labels(sys.argv[2] + "-zstd")),
        "WebDataset's buffer, 100 shuffled shards": mean_entropy(
            shuffle(itertools.chain(*shards[w.rank :: w.world_size]))
        ),
    }


def scale():
    _, seconds = timed(lambda: with_trun(1, round_bytes=32 << 20))
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    return seconds, max(w.allgather_object(peak))


result = {part.__name__: part for part in (lines, tar, compressed, tokens, quality, scale)}[
    sys.argv[1]
]()
if w.is_main:
    print(json.dumps(result))
