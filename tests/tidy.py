"""Runs clang-tidy on every source of a build, skipping those whose inputs it has passed before.

Most of its time goes to the standard headers, so sources are checked several at once. A batch
whose private names clash is split.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BATCH_SIZE = 14

# The analyzer's deep mode would take most of a CI run.
TIDY = ["clang-tidy-19", "--quiet", f"--config-file={ROOT}/.clang-tidy"]
EXTRA = ["-Wno-error", "-w", "-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]
DECLARATION = re.compile(
    r"^(?:struct|class|enum class|using) (\w+)|^(?!namespace)\w[^=({\n]*[ &*](\w+) ?[=({]", re.M
)


def inputs_by_object(build):
    """The project's files that went into each object, as ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    inputs = {}
    for block in listing.strip().split("\n\n"):
        head, *paths = (line.strip() for line in block.splitlines())
        files = (os.path.normpath(os.path.join(build, path)) for path in paths)
        inputs[head.split(":")[0]] = [Path(file) for file in files if file.startswith(str(ROOT))]
    return inputs


class Source:
    def __init__(self, build, entry, inputs):
        words = shlex.split(entry["command"])
        files = inputs.get(words[words.index("-o") + 1], [])
        self.path = Path(entry["file"])
        self.flags = words[1 : words.index("-o")]
        self.names = {a or b for a, b in DECLARATION.findall(self.path.read_text())}
        key = hashlib.sha256(repr((EXTRA, words)).encode())
        for path in [ROOT / ".clang-tidy", self.path, *files]:
            key.update(path.read_bytes())
        self.passed = build / "tidy" / key.hexdigest()

    def suits(self, batch):
        return len(batch) < BATCH_SIZE and all(
            other.flags == self.flags
            and other.path.parents[-len(ROOT.parts) - 1] == self.path.parents[-len(ROOT.parts) - 1]
            and other.names.isdisjoint(self.names)
            for other in batch
        )


def check(batch):
    """Returns the number of clean sources."""
    first = batch[0]
    path = first.path
    if len(batch) > 1:  # By this name, the analyzer knows to look into the included files.
        path = first.passed.with_name(f"UnifiedSource-{first.passed.name}.cpp")
        path.write_text("".join(f'#include "{each.path}"  // NOLINT\n' for each in batch))
    result = subprocess.run(
        [*TIDY, path, "--", *first.flags, *EXTRA], capture_output=True, text=True
    )
    if result.returncode == 0:
        for each in batch:
            each.passed.touch()
        return len(batch)
    if len(batch) > 1 and "clang-diagnostic-error" in result.stdout:
        return check(batch[::2]) + check(batch[1::2])
    print(result.stdout or result.stderr, end="", flush=True)
    return 0


def main():
    build = Path(sys.argv[1]).resolve()
    (build / "tidy").mkdir(exist_ok=True)
    inputs = inputs_by_object(build)
    entries = json.loads((build / "compile_commands.json").read_text())
    sources = [
        Source(build, each, inputs) for each in entries if not each["file"].startswith(str(build))
    ]
    due = [source for source in sources if not source.passed.exists()]
    batches = []
    for source in due:
        batch = next((batch for batch in batches if source.suits(batch)), None)
        batch.append(source) if batch else batches.append([source])
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        clean = (
            sum(pool.map(check, sorted(batches, key=len, reverse=True))) + len(sources) - len(due)
        )
    print(f"clang-tidy: {clean} of {len(sources)} sources are clean")
    sys.exit(clean < len(sources))


if __name__ == "__main__":
    main()
