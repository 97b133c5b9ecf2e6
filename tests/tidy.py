"""Runs clang-tidy on every source of a build, skipping those whose inputs it has passed before.

Most of the time goes to parsing headers, so sources are checked in the batches of the build.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

TIDY = ["clang-tidy-22", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
# The analyzer's deep mode would take most of a CI run.
EXTRA = ["-Wno-error", "-w", "-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]


def inputs_by_object(build):
    """Returns the project's files that went into each object, as ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    inputs = {}
    for block in listing.strip().split("\n\n"):
        head, *paths = (line.strip() for line in block.splitlines())
        files = (Path(os.path.normpath(build / path)) for path in paths)
        inputs[head.split(":")[0]] = [
            file for file in files if file.is_relative_to(ROOT) and not file.is_relative_to(build)
        ]
    return inputs


class Batch:
    """The sources of one object."""

    def __init__(self, build, entry, inputs):
        words = shlex.split(entry["command"])
        path = Path(entry["file"])
        self.flags = words[1 : words.index("-o")]
        self.sources = [path]
        if path.is_relative_to(build):  # CMake has written this file, and it includes the sources.
            lines = path.read_text().splitlines()
            included = [Path(line.split('"')[1]) for line in lines if line.startswith('#include "')]
            self.sources = [each for each in included if each.suffix == ".cpp"]
        key = hashlib.sha256(repr((TIDY, EXTRA, words)).encode())
        headers = inputs.get(words[words.index("-o") + 1], [])
        for file in [ROOT / ".clang-tidy", *self.sources, *headers]:
            key.update(file.read_bytes())
        self.passed = build / "tidy" / key.hexdigest()

    def is_clean(self):
        if self.passed.exists():
            return True
        path = self.sources[0]
        if len(self.sources) > 1:
            # By this name, the analyzer knows to look into the included files.
            path = self.passed.with_name(f"UnifiedSource-{self.passed.name}.cpp")
            path.write_text("".join(f'#include "{each}"  // NOLINT\n' for each in self.sources))
        command = [*TIDY, path, "--", *self.flags, *EXTRA]
        result = subprocess.run(command, capture_output=True, text=True)
        if result.returncode == 0:
            self.passed.touch()
        else:
            print(result.stdout or result.stderr, end="", flush=True)
        return result.returncode == 0


def main():
    build = Path(sys.argv[1]).resolve()
    (build / "tidy").mkdir(exist_ok=True)
    inputs = inputs_by_object(build)
    entries = json.loads((build / "compile_commands.json").read_text())
    batches = [Batch(build, entry, inputs) for entry in entries]
    batches = sorted(
        (each for each in batches if each.sources), key=lambda each: -len(each.sources)
    )
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        verdicts = list(pool.map(Batch.is_clean, batches))
    total = sum(len(batch.sources) for batch in batches)
    clean = sum(len(batch.sources) for batch, ok in zip(batches, verdicts, strict=True) if ok)
    print(f"clang-tidy: {clean} of {total} sources are clean")
    sys.exit(clean < total)


if __name__ == "__main__":
    main()
