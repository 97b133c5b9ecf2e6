"""Rank protocol 1 in plain Python: its frames, its fields, and the recorded conversations.

A message is read as the released code reads it, so fields that were appended later are ignored.
"""

import io
import socket
import struct
from collections import namedtuple

from support.running import PATIENCE, ROOT

RECORDING = ROOT / "tests/fixtures/rank-protocol-v1.txt"
FRAME_BYTES_MAX = 128 << 10

# A field is a letter of `struct`, bytes, a dict of fields, a list of one field, a tuple of an
# enum's names, or an Optional.
Optional = namedtuple("Optional", "field")
POSITION = {"group": "Q", "entered": "Q"}
VERDICT = {
    "status": ("ok", "timeout", "mismatch", "peer_gone", "refused", "unfit"),
    "text": bytes,
    "ranks": ["I"],
}
FROM_RANK = {
    "hello": {"version": "I", "token": bytes, "rank": "I"},
    "call": {
        "kind": ("barrier", "broadcast", "gather", "allgather", "join", "consensus", "pmi"),
        "name": bytes,
        "root": "I",
        "world_size": "I",
        "timeout": Optional("Q"),
        "payload": bytes,
        **POSITION,
    },
    "report": {
        "kind": ("waiting", "resumed", "cut_off", "failed", "closed", "vanished", "progress"),
        **POSITION,
        "serial": "Q",
        "description": bytes,
        "peer": Optional("I"),
        "only_peer": "?",
        "waited": "Q",
        "timeout": Optional("Q"),
        **VERDICT,
    },
    "order": {"kind": ("watch", "ready", "replace"), "worker": "I", "generation": "I"},
    "counts": {"succeeded": "Q", "failed": "Q", "running": "Q", "total": Optional("Q")},
}
WORKER = {"worker": "I", "generation": "I", "state": ("started", "ended", "gone")}
TO_RANK = {
    "verdict": VERDICT,
    "payloads": {"items": [bytes]},
    "alarm": {"serial": "Q", **VERDICT},
    "news": {"workers": [{**WORKER, "host": bytes, "text": bytes}]},
}

Line = namedtuple("Line", "rank from_rank label message")


def read_field(stream, field):
    if field is bytes:
        size = read_field(stream, "I")
        return struct.unpack(f"{size}s", stream.read(size))[0]
    if isinstance(field, dict):
        return {name: read_field(stream, part) for name, part in field.items()}
    if isinstance(field, list):
        return [read_field(stream, field[0]) for _ in range(read_field(stream, "I"))]
    if isinstance(field, Optional):
        return read_field(stream, field.field) if read_field(stream, "?") else None
    if isinstance(field, tuple):
        number = read_field(stream, "B")
        return field[number] if number < len(field) else "unknown"
    return struct.unpack(f"<{field}", stream.read(struct.calcsize(field)))[0]


def decode(message, from_rank):
    types = FROM_RANK if from_rank else TO_RANK
    stream = io.BytesIO(message)
    name = read_field(stream, tuple(types))
    return {"type": name, **read_field(stream, types.get(name, {}))}


def label_of(fields):
    """A name such as call-barrier, report-waiting-send or alarm-timeout."""
    words = [fields["type"], fields.get("kind", fields.get("status"))]
    words += fields.get("description", b"").decode().split()[:1]
    words += [worker["state"] for worker in fields.get("workers", [])[:1]]
    return "-".join(filter(None, words))


def without_wording(fields):
    """Text for people may be reworded, so only its presence counts."""
    if "workers" in fields:
        return {**fields, "workers": [without_wording(each) for each in fields["workers"]]}
    return {**fields, "text": bool(fields["text"])} if "text" in fields else fields


def counted(data):
    return struct.pack("<I", len(data)) + data


def payloads_message(items):
    return b"\1" + struct.pack("<I", len(items)) + b"".join(map(counted, items))


def conversations():
    """The lines of each recorded conversation, by its name."""
    found = {}
    for text in RECORDING.read_text().splitlines():
        if text.startswith("["):
            lines = found[text.strip("[]")] = []
        elif text and not text.startswith("#"):
            rank, arrow, label, digits = text.split()
            lines.append(Line(int(rank), arrow == ">", label, bytes.fromhex(digits)))
    return found


class Connection:
    def __init__(self, connected):
        connected.settimeout(PATIENCE)
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connected

    @classmethod
    def to(cls, endpoint):
        host, port = endpoint.split(":")
        assert host == "127.0.0.1"
        return cls(socket.create_connection((host, int(port))))

    def send(self, message):
        for start in range(0, len(message), FRAME_BYTES_MAX):
            piece = message[start : start + FRAME_BYTES_MAX]
            more = start + len(piece) < len(message)
            self.socket.sendall(struct.pack("<I", len(piece) | more << 31) + piece)

    def receive(self):
        message, more = b"", True
        while more:
            (header,) = struct.unpack("<I", self._read(4))
            size, lane, more = header & 0xFFFFFF, header >> 24 & 0x7F, header >> 31
            assert 0 < size <= FRAME_BYTES_MAX and lane < 3, f"a frame starts with {header:08x}"
            message += self._read(size)
        return message

    def close(self):
        self.socket.close()

    def _read(self, size):
        data = b""
        while len(data) < size:
            piece = self.socket.recv(size - len(data))
            if not piece:
                raise ConnectionError("the other end has hung up")
            data += piece
        return data
