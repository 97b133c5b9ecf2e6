"""The shuffle loader on 2 ranks, beside PyTorch and WebDataset.

Arguments: any of lines, tar, compressed, tokens, quality and scale.
They need 2.5 GB in the temporary folder.
"""

import contextlib
import io
import itertools
import json
import random
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.measuring import alternate
from support.gpus import PYTHON
from support.running import ROOT, TOOLS, LocalMachine

RANK_SCRIPT = Path(__file__).with_name("loader_rank.py")


def write_lines(folder, count, files=8):
    """JSON lines of 200 bytes, sorted by 1,000 labels."""
    folder.mkdir()
    for part in range(files):
        with (folder / f"{part:03}.jsonl").open("w") as file:
            for at in range(count * part // files, count * (part + 1) // files):
                start = f'{{"label": "{at * 1000 // count:03}", "id": {at}, "text": "'
                file.write(start.ljust(197, "x") + '"}\n')


def write_shards(folder, count, image_bytes, files=8):
    folder.mkdir()
    for part in range(files):
        with tarfile.open(folder / f"{part:03}.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
            for at in range(part, count, files):
                for field, content in (("cls", b"%d" % (at % 1000)), ("jpg", bytes(image_bytes))):
                    info = tarfile.TarInfo(f"{at:08}.{field}")
                    info.size = len(content)
                    archive.addfile(info, io.BytesIO(content))


def write_documents(folder, count, files=16):
    """Writes JSON lines of about 1 kB, whose words compress as prose does."""
    noise = random.Random(0)
    words = ["".join(noise.choices("etaoinshrdlu", k=2 + at % 7)) for at in range(30_000)]
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    folder.mkdir()
    for part in range(files):
        with (folder / f"{part:03}.json").open("w") as file:
            for at in range(count // files):
                text = " ".join(noise.choices(words, cum_weights=weights, k=170))
                print(json.dumps({"id": at, "text": text}), file=file)


def on_two_ranks(machine, *arguments, python=PYTHON):
    command = ["-n", "2", "--prefix=", python, RANK_SCRIPT, *arguments]
    return machine.start(*command, env={"PYTHONPATH": str(ROOT / "tests")}).expect(0, 600).json()


def show_speeds(title, speeds):
    print(title)
    for name, speed in speeds.items():
        print(f"  {name:44}{speed:12,.0f} records/s   trun is {speeds['trun'] / speed:5.1f}x")


def lines(machine):
    write_lines(machine.folder / "lines", 2_000_000)
    show_speeds("2,000,000 JSON lines of 200 bytes", on_two_ranks(machine, "lines", "lines"))


def tar(machine):
    for count, size in ((40_000, 2_000), (4_000, 100_000)):
        write_shards(machine.folder / f"tar-{size}", count, size)
        speeds = on_two_ranks(machine, "tar", f"tar-{size}")
        show_speeds(f"{count:,} tar samples of {size:,} bytes", speeds)


def compressed(machine):
    write_documents(machine.folder / "gzip", 100_000, files=4)
    subprocess.run(["cp", "-r", "gzip", "zstd"], cwd=machine.folder, check=True)
    for tool, options in (("gzip", []), ("zstd", ["-q", "--rm"])):
        subprocess.run([tool, *options, "-r", tool], cwd=machine.folder, check=True)
        for shard, copy in itertools.product(list((machine.folder / tool).iterdir()), range(19)):
            shard.with_name(f"{copy}-{shard.name}").hardlink_to(shard)
        speeds = on_two_ranks(machine, "compressed", tool, python=TOOLS / "peers/bin/python")
        show_speeds(f"2,000,000 JSON lines of 1 kB in 80 shards of {tool}", speeds)


def tokens(machine):
    (machine.folder / "tokens").mkdir()
    with (machine.folder / "tokens/train.bin").open("wb") as file:
        file.writelines([random.randbytes(1 << 20)] * 1024)
    show_speeds("Windows of 1,024 in 1 GiB of uint16", on_two_ranks(machine, "tokens", "tokens"))


def quality(machine):
    write_lines(machine.folder / "sorted", 1_000_000, files=100)
    subprocess.run(["cp", "-r", "sorted", "sorted-zstd"], cwd=machine.folder, check=True)
    subprocess.run(["zstd", "-qr", "--rm", "sorted-zstd"], cwd=machine.folder, check=True)
    entropies = on_two_ranks(machine, "quality", "sorted")
    print("Label entropy of a batch of 256; the data is 10 rounds, sorted by 1,000 labels")
    for name, bits in entropies.items():
        print(f"  {name:44}{bits:8.3f} bits {bits / entropies['full permutation']:8.1%}")


def scale(machine):
    contenders = {}
    for count in (1_000_000, 10_000_000):
        write_lines(machine.folder / str(count), count)
        contenders[count] = lambda count=count: on_two_ranks(machine, "scale", str(count))
    print("One epoch of 200-byte lines, in rounds of 32 MiB")
    results = []
    for count, runs in alternate(contenders, 5).items():
        results.append([sorted(each)[len(each) // 2] for each in zip(*runs)])
        print("  {:12,} lines {:7.3f} s {:7.1f} MiB at a rank's peak".format(count, *results[-1]))
    print("  {:>18} {:7.1f} x {:7.2f} x".format("ratio", *(b / a for a, b in zip(*results))))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lines, tar, compressed, tokens, quality, scale)}
    for name in sys.argv[1:] or parts:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            parts[name](stack.enter_context(contextlib.closing(LocalMachine(folder))))
        sys.stdout.flush()
