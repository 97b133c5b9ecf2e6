"""Running the real binary, and waiting for conditions."""

import contextlib
import json
import os
import pty
import re
import select
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("TRUN_BUILD", ROOT / "build/release")).resolve()
TRUN = BUILD / "trun"
SANITIZED = BUILD.name.startswith("sanitize")
THREADS_SANITIZED = BUILD.name == "sanitize-threads"
TOOLS = Path(os.environ.get("TRUN_TOOLS", "/var/cache/trun-tools"))
TORCH_BIN = TOOLS / "torch/bin"
PATIENCE = 180 if SANITIZED else 60  # Under a sanitizer, some tests need most of a minute.
# The environment in which `import trun` works outside a job.
PACKAGE = {
    "PYTHONPATH": f"{ROOT}/worker/python" + f":{ROOT}/tests/sanitizers" * SANITIZED,
    "LD_LIBRARY_PATH": str(BUILD / "lib"),
}


def wait_until(condition, what, timeout=PATIENCE):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, (
            f"gave up waiting for {what() if callable(what) else what}"
        )
        time.sleep(0.01)
    return value


def proc_stat(pid):
    """The fields of /proc/PID/stat from the state on, or None for a process that is gone."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return None


def alive(pid):
    stat = proc_stat(pid)
    return stat is not None and stat[0] != "Z"


def parent_of(pid):
    return int(proc_stat(pid)[1])


def memory_mb(pid, field="VmHWM"):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


class Run:
    """A process whose output goes to files, so that it can be read at any time."""

    def __init__(self, command, **options):
        self._folder = tempfile.TemporaryDirectory()
        self._out = Path(self._folder.name, "out")
        self._err = Path(self._folder.name, "err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            options = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err, **options}
            self.process = subprocess.Popen(command, start_new_session=True, **options)
        self.pid = self.process.pid

    @property
    def raw(self):
        return self._out.read_bytes()

    @property
    def out(self):
        return self.raw.decode(errors="replace")

    @property
    def err(self):
        return self._err.read_text(errors="replace")

    @property
    def lines(self):
        return sorted(self.out.splitlines())

    def wait_for(self, text, count=1):
        wait_until(
            lambda: (self.out + self.err).count(text) >= count, lambda: f"{text!r} in {self}"
        )
        return self

    def expect(self, status, timeout=PATIENCE):
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout)
        assert self.process.returncode == status, f"exit status {self.process.returncode}: {self}"
        return self

    def pids(self, count):
        """Waits for `count` lines that end in "pid N"."""
        self.wait_for("pid ", count)
        return [int(pid) for pid in re.findall(r"pid (\d+)", "\n".join(self.lines))]

    def json(self):
        return json.loads(self.out)

    def close(self):
        self.process.kill()
        self.process.wait()
        for stream in (self.process.stdin, self.process.stdout):
            with contextlib.suppress(BrokenPipeError):
                if stream:
                    stream.close()
        self._folder.cleanup()

    def __str__(self):
        return f"\n--- stdout\n{self.out[-3000:]}\n--- stderr\n{self.err[-3000:]}"


class Terminal:
    """A pseudo-terminal for a Run: pass `**terminal.streams`."""

    def __init__(self):
        self.master, self.slave = pty.openpty()
        self.streams = dict.fromkeys(("stdin", "stdout", "stderr"), self.slave)
        self.seen = ""

    def wait_for(self, text):
        def shown():
            while select.select([self.master], [], [], 0)[0]:
                self.seen += os.read(self.master, 65536).decode(errors="replace")
            return text in self.seen

        wait_until(shown, lambda: f"{text!r} in {self.seen[-2000:]!r}")

    def type(self, text):
        os.write(self.master, text.encode())

    def close(self):
        os.close(self.master)
        os.close(self.slave)


class Machine:
    """A place to launch from. Subclasses say how a command gets there."""

    def __init__(self):
        self._runs = []

    def wrap(self, command, env):
        """The command and the Popen options that run `command` here."""
        raise NotImplementedError

    def spawn(self, *command, env=None, **options):
        wrapped, own_options = self.wrap(command, env or {})
        self._runs.append(Run(wrapped, **{**own_options, **options}))
        return self._runs[-1]

    def start(self, *arguments, **options):
        return self.spawn(self.trun, *arguments, **options)

    def run(self, *arguments, status=0, **options):
        return self.start(*arguments, **options).expect(status)

    def status(self, job="last"):
        return self.run("status", job, "--json").json()

    def wait_for_status(self, condition=lambda job: job["state"] == "running"):
        """Returns the newest job's status, once there is one and it meets the condition."""
        wait_until(lambda: self.run("status", "--json").json()["jobs"], "a job")
        return wait_until(lambda: condition(job := self.status()) and job, self.status)

    def wait_for_words(self, words, *arguments):
        """Repeats a command until it prints the words. A record lags behind its job's output."""

        def printed():
            return self.run(*arguments).out

        wait_until(lambda: words in printed(), lambda: f"{words!r} in {printed()}")

    def close(self):
        for run in self._runs:
            run.close()


class LocalMachine(Machine):
    """This machine, with a home, a state folder and a temporary folder of the test's own."""

    def __init__(self, folder):
        super().__init__()
        self.trun = TRUN
        self.folder = folder / "project"
        self.tmp = folder / "tmp"
        self.jobs = folder / "state/trun/jobs"
        self.folder.mkdir()
        self.tmp.mkdir()
        self.env = {
            "PATH": "/usr/local/bin:/usr/bin:/bin",
            "HOME": str(folder),
            "TMPDIR": str(self.tmp),
            "XDG_STATE_HOME": str(folder / "state"),
            "TRUN_CHECK_INVARIANTS": "1",
        }

    def wrap(self, command, env):
        return command, {"env": {**self.env, **env}, "cwd": self.folder}

    def write(self, name, text, mode=0o755):
        return write_file(self.folder / name, text, mode)


def write_file(path, text, mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(mode)
    return path
