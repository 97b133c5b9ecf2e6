"""Prints a recording of what a build's library and agent say to each other, for tests/fixtures.

cd tests && TRUN_BUILD=... python -m compatibility.record_protocol
"""

import contextlib
import select
import tempfile
from pathlib import Path

from compatibility.protocol import Connection, decode, label_of
from compatibility.stage import SIZES, Speakers, start_agent
from support.running import PATIENCE, LocalMachine

HEAD = """\
# What the library and the agent said to each other, in tests/compatibility/speakers.py.
# A line has the rank, > from it or < to it, a label, and the message without its frame's header."""


def record(local, name):
    endpoint, token = start_agent(local, name)
    with Speakers(local, name, token) as speakers:
        routes, ranks = {}, {}
        for _ in speakers.runs:
            library = speakers.accept()
            agent = speakers.enter_context(contextlib.closing(Connection.to(endpoint)))
            routes[library.socket] = (library, agent, True)
            routes[agent.socket] = (agent, library, False)
        while any(from_rank for _, _, from_rank in routes.values()):
            ready = select.select(routes, [], [], PATIENCE)[0][0]
            source, target, from_rank = routes[ready]
            try:
                message = source.receive()
            except ConnectionError:
                del routes[ready]
                continue
            fields = decode(message, from_rank)
            if fields["type"] == "hello":
                ranks[source] = ranks[target] = fields["rank"]
            label = label_of(fields)
            print(f"{ranks[source]} {'>' if from_rank else '<'} {label:<24} {message.hex()}")
            with contextlib.suppress(ConnectionError):
                target.send(message)
            speakers.note(ranks[source], label, fields)
        for run in speakers.runs:
            run.expect(0)


if __name__ == "__main__":
    print(HEAD)
    for name in SIZES:
        print(f"\n[{name}]")
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.closing(LocalMachine(Path(folder))) as machine,
        ):
            record(machine, name)
