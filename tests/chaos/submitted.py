"""A submitted job with faults, while a second one waits in the queue behind it."""

import contextlib
import json
import signal
import time

from chaos.faults import FAULTS, signal_trun
from chaos.trial import LIMITS, PATIENCE, Trial
from support.running import wait_until

HEAD_FAULTS = {
    "kill a voter": signal_trun("trun-voter", signal.SIGKILL),
    "freeze a voter": signal_trun("trun-voter", signal.SIGSTOP),
    "kill a head": signal_trun("trun-head", signal.SIGKILL),
    "freeze a head": signal_trun("trun-head", signal.SIGSTOP),
}
OTHER_FAULTS = ("kill a rank", "kill an agent", "cut a link", "cut a link briefly", "crash a host")
ELECTION_PATIENCE = 10
# Each host has two slots, and each rank holds a lock on one of them.
ON_A_SLOT = """
for slot in 1 2; do exec 9>>"$0/$TRUN_HOST-$slot"; flock -n 9 && exec "$@"; done
touch "$0/overbooked"; exec "$@"
"""


class SubmittedTrial(Trial):
    faults = HEAD_FAULTS | {name: FAULTS[name] for name in OTHER_FAULTS}

    def submit(self, ranks, *arguments):
        job = ["-H", "node[1-4]:2", f"-n{ranks}", *LIMITS, *arguments]
        return self.lab.run("submit", *job).out.strip()

    def launch(self):
        self.folder.chmod(0o777)
        self.head_seen = time.monotonic()
        on_a_slot = ["sh", "-c", ON_A_SLOT, self.folder]
        program = ["python3", "rank.py", self.folder, "--checkpoints"]
        saving = ["--checkpoints", f"out-{self.folder.name}"]
        self.jobs = [
            self.submit(self.ranks, *saving, *on_a_slot, *program),
            self.submit(6, "--head=node4", *on_a_slot, "sleep", "0.2"),
        ]
        return self.lab.start("wait", self.jobs[0], "--connect-timeout=2s")

    def strike(self):
        for phase in ["running", "running", "ending"][self.random.randrange(3) :][:2]:
            self.inject(phase, list(self.faults))

    def hosts_struck(self):
        return {struck.host for _, _, struck in self.struck if struck.host}

    def status(self, job):
        return json.loads(self.lab.run("status", job, "--json", "--connect-timeout=2s").out)

    def is_running_out_of_hosts(self):
        """Without two of the four voters, a job may have to wait for its user."""
        if len(self.hosts_struck()) < 2 or not self.status(self.jobs[0])["trouble"]:
            self.head_seen = time.monotonic()
        return time.monotonic() - self.head_seen > ELECTION_PATIENCE

    def has_ended(self):
        return self.run.process.poll() is not None or self.is_running_out_of_hosts()

    def await_end(self):
        with contextlib.suppress(AssertionError):
            wait_until(self.has_ended, "the end", PATIENCE)
        if not self.has_ended():
            self.violations.append(("hang", self.status(self.jobs[0])))
        elif self.run.process.poll() is not None:
            self.judge()
        if len(self.hosts_struck()) < 2:
            rival = self.lab.start(
                "wait", self.jobs[1], f"--timeout={PATIENCE}", "--connect-timeout=2s"
            )
            if rival.process.wait() != 0:
                self.violations.append(
                    ("failed job", f"the queued one: {self.status(self.jobs[1])}")
                )
        self.undo.close()
        for job in self.jobs:
            self.lab.run("stop", job, "--connect-timeout=2s")
        if (self.folder / "overbooked").exists():
            self.violations.append(("overlap", "a host ran more ranks than it has slots"))

    def judge(self):
        hosts = self.hosts_struck()
        status = self.status(self.jobs[0])
        if self.run.process.returncode != 0 and not (len(hosts) > 1 and status["state"] == "lost"):
            self.violations.append(("failed job", status["failure"]))
        ranks = {struck.rank for _, _, struck in self.struck if struck.rank}
        for each in status["attempts"]:
            self.judge_verdict(each["attempt"], each["failure"], hosts, ranks)
