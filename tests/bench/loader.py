"""The shuffle loader on 2 ranks, beside PyTorch and WebDataset.

Arguments: any of lines, tar, quality and scale. They need 2.5 GB in the temporary folder.
"""

import contextlib
import io
import sys
import tarfile
import tempfile
from pathlib import Path

from bench.measuring import alternate
from support.gpus import PYTHON
from support.running import ROOT, LocalMachine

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


def on_two_ranks(machine, *arguments):
    command = ["-n", "2", "--prefix=", PYTHON, RANK_SCRIPT, *arguments]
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


def quality(machine):
    write_lines(machine.folder / "sorted", 1_000_000, files=100)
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
    parts = {part.__name__: part for part in (lines, tar, quality, scale)}
    for name in sys.argv[1:] or parts:
        with contextlib.ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            parts[name](stack.enter_context(contextlib.closing(LocalMachine(folder))))
        sys.stdout.flush()
