"""Runs clang-tidy on every source of a build, skipping those whose inputs it has passed before."""

import hashlib
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
# The analyzer's deep mode would take most of a CI run.
TIDY = ["clang-tidy-19", "--quiet", "--extra-arg=-Wno-error", "--extra-arg=-w"]
TIDY += [
    f"--extra-arg={word}" for word in ["-Xclang", "-analyzer-config", "-Xclang", "mode=shallow"]
]


def inputs_by_object(build):
    """The project's files that went into each object, as ninja recorded them."""
    listing = subprocess.check_output(["ninja", "-C", build, "-t", "deps"], text=True)
    inputs = {}
    for block in listing.strip().split("\n\n"):
        head, *paths = (line.strip() for line in block.splitlines())
        files = (Path(os.path.normpath(build / path)) for path in paths)
        inputs[head.split(":")[0]] = [file for file in files if file.is_relative_to(ROOT)]
    return inputs


def check(build, entry, inputs):
    words = entry["command"].split()
    files = inputs.get(words[words.index("-o") + 1])
    key = hashlib.sha256(repr((TIDY, words)).encode())
    for path in [ROOT / ".clang-tidy", *(files or [])]:
        key.update(path.read_bytes())
    passed = build / "tidy" / key.hexdigest()
    if files and passed.exists():
        return True
    result = subprocess.run([*TIDY, "-p", build, entry["file"]], capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, end="", flush=True)
        return False
    passed.touch()
    return True


def main():
    build = Path(sys.argv[1]).resolve()
    (build / "tidy").mkdir(exist_ok=True)
    inputs = inputs_by_object(build)
    entries = json.loads((build / "compile_commands.json").read_text())
    sources = {
        entry["file"]: entry for entry in entries if not entry["file"].startswith(str(build))
    }
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda entry: check(build, entry, inputs), sources.values()))
    print(f"clang-tidy: {sum(results)} of {len(results)} sources are clean")
    sys.exit(not all(results))


if __name__ == "__main__":
    main()
