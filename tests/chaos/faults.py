"""Each fault takes a Trial and a host, and returns a Struck, or None if it finds no victim."""

import contextlib
import os
import signal
import threading
from dataclasses import dataclass

from support.running import alive


@dataclass
class Struck:
    """Whom a verdict may blame for a fault. A fault that names nobody must cost nothing."""

    host: str = ""
    rank: tuple = ()  # This is (attempt, rank).
    ends_job: bool = False
    spoils_logs: bool = False


def send(trial, pid, number):
    try:
        descriptor = os.pidfd_open(pid)
        trial.undo.callback(os.close, descriptor)
        signal.pidfd_send_signal(descriptor, number)
    except ProcessLookupError:
        return False

    def thaw():
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(descriptor, signal.SIGCONT)

    trial.undo.callback(thaw)
    return True


def signal_rank(number):
    def strike(trial, host):
        ranks = [
            each
            for each in trial.journal()
            if each.what == "started" and each.host == host.name and alive(each.pid)
        ]
        if not ranks:
            return None
        victim = trial.random.choice(ranks)
        return (
            Struck(rank=(victim.attempt, victim.rank)) if send(trial, victim.pid, number) else None
        )

    return strike


def signal_trun(name, number):
    def strike(trial, host):
        pid = host.pid_of(name)
        # With both agent and keeper out of action, nothing is left to end a host's ranks.
        if not pid or host in trial.hosts_without_a_guard or not send(trial, pid, number):
            return None
        trial.hosts_without_a_guard.add(host)
        return Struck(host=host.name)

    return strike


def cut(trial, host):
    trial.hosts_cut.add(host)
    host.cut()
    trial.undo.callback(host.heal)
    return Struck(host=host.name)


def crash(trial, host):
    trial.hosts_cut.add(host)
    host.crash()
    trial.undo.callback(host.recover)
    return Struck(host=host.name)


def short_cut(trial, host):
    if host in trial.hosts_cut:
        return None
    host.cut()
    try:
        threading.Event().wait(0.4)  # The length of the cut is the fault.
    finally:
        host.heal()
    return Struck()


def throttle(trial, host):
    victim = trial.random.choice([host, trial.lab.head])
    victim.throttle("1mbit")
    trial.undo.callback(victim.unthrottle)
    return Struck()


def fill(trial, host):
    path = trial.disks[host] / "filler"
    trial.undo.callback(path.unlink, missing_ok=True)
    with contextlib.suppress(OSError), path.open("ab", buffering=0) as file:
        for _ in range(64):
            file.write(bytes(2**20))


def fill_host_disk(trial, host):
    fill(trial, host)
    return Struck(host=host.name)


def fill_launcher_disk(trial, _):
    fill(trial, trial.lab.head)
    return Struck(spoils_logs=True)


def kill_launcher(trial, _):
    if trial.run.process.poll() is not None:
        return None
    trial.run.process.kill()
    return Struck(ends_job=True)


FAULTS = {
    "kill a rank": signal_rank(signal.SIGKILL),
    "freeze a rank": signal_rank(signal.SIGSTOP),
    "kill an agent": signal_trun("trun", signal.SIGKILL),
    "freeze an agent": signal_trun("trun", signal.SIGSTOP),
    "kill a keeper": signal_trun("rank-keeper", signal.SIGKILL),
    "freeze a keeper": signal_trun("rank-keeper", signal.SIGSTOP),
    "cut a link": cut,
    "cut a link briefly": short_cut,
    "throttle a link": throttle,
    "crash a host": crash,
    "fill a host's disk": fill_host_disk,
    "fill the launcher's disk": fill_launcher_disk,
    "kill the launcher": kill_launcher,
}
# The others have a weight of 4. Ranks and keepers exist in only some of the phases, and little is
# left to judge of a job without a launcher.
WEIGHTS = {"freeze a rank": 8, "kill a keeper": 8, "freeze a keeper": 8, "kill the launcher": 2}
