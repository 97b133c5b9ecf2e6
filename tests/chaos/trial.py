"""One job with one or two faults, and the judgement of what trun made of them."""

import contextlib
import random
import re
import shutil
import subprocess
import time
from collections import namedtuple

from chaos.faults import FAULTS, WEIGHTS
from support.running import ROOT, wait_until

Entry = namedtuple("Entry", "attempt rank host pid what")

LIMITS = [
    *("--host-timeout=4", "--connect-timeout=4", "--grace=500ms"),
    *("--barrier-timeout=8", "--stall-timeout=12", "--max-restarts=3"),
]
# A phase begins when -v shows its words, except for the two that the ranks' journal shows.
PHASES = {
    "connecting": ": connect\n",
    "surveying": ": ask what it has",
    "copying": ": offer ",
    "starting": "the plan is final",
    "running": None,
    "stopping": ": stop the ranks",
    "restarting": "has failed\n",
    "ending": None,
}
AFTER_A_FAILURE = ("stopping", "restarting")
PATIENCE = 90


def prepare(lab):
    """Readies a lab of four hosts, and returns each machine's small disk."""
    lab.write("job/rank.py", (ROOT / "tests/chaos/rank.py").read_text())
    lab.run("-H", lab.all, "true")
    lab.cwd += "/job"
    return {host: host.mount_small_disk(".local", "16m") for host in lab.hosts}


class Trial:
    faults = FAULTS

    def __init__(self, lab, disks, seed):
        self.lab, self.disks, self.seed = lab, disks, seed
        self.random = random.Random(seed)
        self.folder = lab.shared / f"seed-{seed}"
        self.undo = contextlib.ExitStack()
        self.hosts_cut, self.hosts_without_a_guard = set(), set()
        self.struck = []  # Each is (fault, phase, Struck).
        self.violations = []
        self.run = None

    def journal(self):
        lines = (line.split() for line in (self.folder / "journal").read_text().splitlines())
        return [
            Entry(int(a), int(rank), host, int(pid), what) for a, rank, host, pid, what in lines
        ]

    def play(self):
        self.folder.mkdir()
        (self.folder / "journal").touch()
        (self.folder / "journal").chmod(0o666)
        self.lab.write("job/data", self.random.randbytes(60_000))
        for disk in self.disks.values():
            shutil.rmtree(disk / "state", ignore_errors=True)
        self.ranks = self.random.choice([3, 4])
        self.run = self.launch()
        with self.undo:
            self.strike()
            (self.folder / "finish").touch()
            self.await_end()
        try:
            self.lab.assert_clean()
        except AssertionError as error:
            self.violations.append(("survivor", str(error)))
        if any(each.what == "overlap" for each in self.journal()):
            self.violations.append(("overlap", "a rank found one of an earlier attempt running"))
        if any(each.what == "torn" for each in self.journal()):
            self.violations.append(("torn checkpoint", "a rank began with parts of several saves"))
        return self

    def launch(self):
        via = self.random.choice(["libssh", "ssh"])
        saving = ["--checkpoints", f"out-{self.folder.name}"] if self.seed % 2 else []
        return self.lab.start(
            *("-v", "-H", "node[1-4]:2", f"-n{self.ranks}", "--sync", "--prefix=", f"--via={via}"),
            *(*LIMITS, *saving, "rank.py", self.folder, *saving[:1]),
        )

    def has_ended(self):
        return self.run.process.poll() is not None

    def await_end(self):
        try:
            self.run.process.wait(PATIENCE)
            self.judge()
        except subprocess.TimeoutExpired:
            self.violations.append(("hang", f"no end within {PATIENCE} s"))
            self.run.process.kill()

    def strike(self):
        names = list(PHASES)
        phases = sorted(
            self.random.sample(names + ["running"] * 4, self.random.choice([1, 2])), key=names.index
        )
        if phases[0] in AFTER_A_FAILURE:
            self.inject("running", ["kill a rank"])
            del phases[1:]
        for phase in phases:
            self.inject(phase, list(self.faults))

    def inject(self, phase, faults):
        if not self.reach(phase):
            return
        time.sleep(self.random.random() * 0.02)  # This varies the moment within the phase.
        weights = [WEIGHTS.get(fault, 4) for fault in faults]
        for fault in self.random.choices(faults, weights, k=20):
            # The plan takes the first two hosts, and the third is the first spare.
            host = self.lab[self.random.choice([1, 1, 2, 2, 3])]
            if struck := self.faults[fault](self, host):
                self.struck.append((fault, phase, struck))
                return

    def reach(self, phase):
        """Waits for the phase. Returns False if the job has ended without it."""
        began = len(self.journal())

        def is_running():
            """Ranks get this far only while all of them take part."""
            return sum(each.what.isdigit() for each in self.journal()[began:]) > 6 * self.ranks

        def is_reached():
            return PHASES[phase] in self.run.err if PHASES[phase] else is_running()

        with contextlib.suppress(AssertionError):
            wait_until(
                lambda: is_reached() or is_running() or self.has_ended(),
                phase,
                PATIENCE,
            )
        if phase == "ending":
            (self.folder / "finish").touch()
        return not self.has_ended() and is_reached()

    def judge(self):
        effects = [struck for _, _, struck in self.struck]
        if any(each.ends_job for each in effects):
            return
        # Two spares can make up for any two faults.
        if self.run.process.returncode != 0:
            self.violations.append(("failed job", f"exit status {self.run.process.returncode}"))
        hosts = {each.host for each in effects if each.host}
        self.judge_output(hosts, self.run.out, "stdout")
        left_out = re.findall(r"going on without ([^:]*):", self.run.err)
        if healthy := set(re.findall(r"node\d", " ".join(left_out))) - hosts:
            self.violations.append(("wrong culprit", f"{healthy} was left out"))
        if any(each.spoils_logs for each in effects):
            return
        self.judge_output(hosts, self.lab.run("logs", "--attempt=all").out, "the logs")
        ranks = {each.rank for each in effects if each.rank}
        for each in self.lab.status()["attempts"]:
            self.judge_verdict(each["attempt"], each["failure"], hosts, ranks)

    def judge_verdict(self, attempt, failure, hosts, ranks):
        if not failure or failure["host"] in hosts:
            return
        if failure["kind"] != "host" and (attempt, failure["rank"]) in ranks:
            return
        if failure["host"] is None and len(hosts) == 2 and "vanished at once" in failure["reason"]:
            return
        self.violations.append(("wrong culprit", f"attempt {attempt}: {failure}"))

    def judge_output(self, hosts, text, place):
        """Only a host that was struck may lose output, and only from the end."""
        shown = {}
        for attempt, rank, step in re.findall(r"(\d+) (\d+) (\d+) \.{200}$", text, re.M):
            shown.setdefault((int(attempt), int(rank)), []).append(int(step))
        for each in self.journal():
            steps = shown.get((each.attempt, each.rank), [])
            is_due = each.what.isdigit() and each.host not in hosts
            if steps != list(range(len(steps))) or (is_due and int(each.what) >= len(steps)):
                self.violations.append(("lost output", f"{place} lacks or repeats a line: {each}"))
                return

    def report(self):
        lines = [f"seed {self.seed}: {self.struck}"]
        lines += [f"  {kind}: {detail}" for kind, detail in self.violations]
        return "\n".join([*lines, self.run.err])
