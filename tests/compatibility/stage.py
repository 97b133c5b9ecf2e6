"""The two ends of a conversation of the rank protocol: a real agent, and the real library."""

import contextlib
import re
import socket
from pathlib import Path

from compatibility.protocol import Connection
from support.running import PACKAGE, PATIENCE

SPEAKERS = Path(__file__).with_name("speakers.py")
# The ranks of each conversation in speakers.py, or the workers of a pool.
SIZES = {
    "objects": 2,
    "late_for_a_barrier": 2,
    "late_for_an_allreduce": 2,
    "absent_from_an_allreduce": 2,
    "both_send": 2,
    "sender_has_left": 2,
    "wrong_world_size": 1,
    "wrong_token": 1,
    "pool_of_two": 2,
    "pool_replaces_a_worker": 1,
    "pool_gives_a_worker_up": 1,
}


def start_agent(local, name):
    """Starts a job whose own processes say nothing, and returns its agent's address and token."""
    script = 'echo "agent $TRUN_RENDEZVOUS $TRUN_TOKEN."; exec sleep 600'
    if name == "pool_gives_a_worker_up":
        wait = "until [ -e 0-news-started ]; do sleep 0.01; done"
        script = f"[ $TRUN_POOL = worker ] && {{ {wait}; exit 3; }}; {script}"
    command = "pool" if name.startswith("pool") else "run"
    run = local.start(command, f"-n{SIZES[name]}", "sh", "-c", script).wait_for(".\n")
    local.wait_for_status()
    return re.search(r"agent (\S+) (\S+)\.", run.out).groups()


class Speakers(contextlib.ExitStack):
    """A conversation's programs, started without trun, and the port that they take for an agent."""

    def __init__(self, local, name, token):
        super().__init__()
        self._local, self._name, self._workers = local, name, {}
        self._listener = self.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._listener.settimeout(PATIENCE)
        self._env = {
            **PACKAGE,
            "TRUN_RENDEZVOUS": "{}:{}".format(*self._listener.getsockname()),
            "TRUN_TOKEN": token,
            "TRUN_HOST": "localhost",
            "TRUN_ADDRESS": "127.0.0.1",
            "TRUN_ATTEMPT": 0,
        }
        size = SIZES[name]
        if name.startswith("pool"):
            # As the agent does, this holds the port at which the driver will listen.
            held = self.enter_context(socket.socket())
            held.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
            held.bind(("127.0.0.1", 0))
            self._env.update(TRUN_DRIVER="{}:{}".format(*held.getsockname()), TRUN_WORKERS=size)
            self._env.update(TRUN_POOL_RETRIES=0, TRUN_POOL_TASK_TIMEOUT_MS=1000)
            self.runs = [self._spawn(TRUN_POOL="driver")]
        else:
            self._env.update(WORLD_SIZE=size, LOCAL_WORLD_SIZE=size, NODE_RANK=0)
            self.runs = [self._spawn(RANK=rank, LOCAL_RANK=rank) for rank in range(size)]

    def accept(self):
        return self.enter_context(contextlib.closing(Connection(self._listener.accept()[0])))

    def note(self, rank, label, fields):
        """Lets the programs know of a message, and starts or ends workers as news tells."""
        (self._local.folder / f"{rank}-{label}").touch()
        for news in fields.get("workers", []):
            number = news["worker"]
            if number in self._workers:
                self._workers.pop(number).process.kill()
            if news["state"] == "started":
                self._workers[number] = self._spawn(
                    TRUN_POOL="worker",
                    TRUN_WORKER=number,
                    TRUN_WORKER_GENERATION=news["generation"],
                )

    def _spawn(self, **own):
        env = {name: str(value) for name, value in {**self._env, **own}.items()}
        return self._local.spawn("python3", "-B", SPEAKERS, self._name, env=env)
