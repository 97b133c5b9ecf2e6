"""Recorded conversations of rank protocol 1, played to the agent and to the library."""

import contextlib
import struct

import pytest
from compatibility.protocol import (
    Connection,
    conversations,
    counted,
    decode,
    label_of,
    payloads_message,
    without_wording,
)
from compatibility.shapes import assert_fits
from compatibility.stage import SIZES, Speakers, start_agent

RECORDED = conversations()
TOKEN = "0123456789abcdef" * 2


def with_token(hello, token):
    recorded = decode(hello, True)["token"]
    return hello.replace(counted(recorded), counted(token.encode()))


@pytest.mark.parametrize("name", SIZES)
def test_the_agent_gives_the_recorded_answers(local, name):
    endpoint, token = start_agent(local, name)
    counts = None
    with contextlib.ExitStack() as stack:
        ranks = {}
        for rank, from_rank, label, message in RECORDED[name]:
            if label == "hello":
                ranks[rank] = stack.enter_context(contextlib.closing(Connection.to(endpoint)))
                message = message if name == "wrong_token" else with_token(message, token)
            if label == "counts":
                counts = decode(message, True)
            if from_rank:
                with contextlib.suppress(ConnectionError):  # The agent hangs up after a refusal.
                    ranks[rank].send(message)
            else:
                answer = decode(ranks[rank].receive(), False)
                assert without_wording(answer) == without_wording(decode(message, False)), label
                (local.folder / f"{rank}-{label}").touch()
        if counts:
            del counts["type"]
            local.wait_for_status(lambda job: counts.items() <= job["tasks"].items())


def test_the_agent_shows_a_recorded_wait_until_it_is_over(local):
    name = "late_for_an_allreduce"
    endpoint, token = start_agent(local, name)
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(contextlib.closing(Connection.to(endpoint))) for _ in range(2)]
        for rank, from_rank, label, message in RECORDED[name]:
            if from_rank:
                ranks[rank].send(with_token(message, token) if label == "hello" else message)
            else:
                ranks[rank].receive()
            if label == "report-waiting-allreduce":
                job = local.wait_for_status(lambda job: "allreduce" in str(job["waiting"]))
                assert_fits(job["waiting"], {"missing": [1]})
            if label == "report-resumed":
                local.wait_for_status(lambda job: not job["waiting"])
                return
    pytest.fail("the recording has no wait")


def test_the_agent_passes_on_a_message_of_several_frames(local):
    endpoint, token = start_agent(local, "objects")
    sent = {(line.rank, line.label): line.message for line in RECORDED["objects"]}
    large = bytes(range(256)) * 1200
    with contextlib.ExitStack() as stack:
        ranks = [stack.enter_context(contextlib.closing(Connection.to(endpoint))) for _ in range(2)]
        for rank, connection in enumerate(ranks):
            connection.send(with_token(sent[rank, "hello"], token))
            connection.send(sent[rank, "call-broadcast"].replace(counted(b"r1"), counted(large)))
        assert ranks[0].receive().startswith(payloads_message([large]))


def lasting(fields):
    """What of a rank's message is the same in every run and in every later version."""
    kept = {**without_wording(fields), "label": label_of(fields)}
    kept["group"] = bool(fields.get("group"))
    for name in ("version", "token", "serial", "waited", "description"):
        kept.pop(name, None)
    if kept["label"] == "call-join":
        del kept["payload"]  # The ranks' cards are for each other, and have their own version.
    return kept


def depends_on_timing(label):
    return label.startswith(("report-progress", "report-waiting", "report-resumed", "counts"))


class Rank:
    """The agent's end of the connection to one real library."""

    def __init__(self, connection):
        self.connection = connection
        self.hello = self.latest = decode(connection.receive(), True)
        self.card = self.serial = None

    def expect(self, recorded):
        """Reads up to the recorded message, past those that a slow run or a later version adds."""
        while recorded["type"] != "hello":
            self.latest = decode(self.connection.receive(), True)
            label = label_of(self.latest)
            if label == label_of(recorded) or not (depends_on_timing(label) or "unknown" in label):
                break
        assert lasting(self.latest) == lasting(recorded)
        self.card = self.latest.get("payload")
        self.serial = self.latest.get("serial")


@pytest.mark.parametrize("name", SIZES)
def test_the_library_says_the_same_and_takes_the_recorded_answers(local, name):
    with Speakers(local, name, TOKEN) as speakers:
        callers = [Rank(speakers.accept()) for _ in speakers.runs]
        ranks = {caller.hello["rank"]: caller for caller in callers}
        assert name == "wrong_token" or ranks[0].hello["token"] == TOKEN.encode()
        cards = []
        for line in RECORDED[name]:
            rank, message = ranks[line.rank], line.message
            fields = decode(message, line.from_rank)
            if line.label in ("report-progress", "counts"):
                continue
            if line.from_rank:
                rank.expect(fields)
                if line.label == "call-join" and all(each.card for each in callers):
                    cards = [ranks[number].card for number in sorted(ranks)]
                    for each in callers:
                        each.card = None
            else:
                if line.label == "payloads" and label_of(rank.latest) == "call-join":
                    assert message == payloads_message(fields["items"])
                    message = payloads_message(cards)
                if fields["type"] == "alarm":
                    message = message[:1] + struct.pack("<Q", rank.serial) + message[9:]
                rank.connection.send(message)
            speakers.note(line.rank, line.label, fields)
        for run in speakers.runs:
            run.expect(0)
        if name == "pool_replaces_a_worker":
            assert last_counts(ranks[0].connection) == decode(RECORDED[name][-1].message, True)


def last_counts(connection):
    with contextlib.suppress(ConnectionError):
        while True:
            if (fields := decode(connection.receive(), True))["type"] == "counts":
                counts = fields
    return counts
