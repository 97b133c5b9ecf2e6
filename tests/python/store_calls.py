"""A rank's program: makes the same random calls on trun's store and on PyTorch's, and compares."""

import os
import random
import socket
import struct
import threading
from datetime import timedelta

import torch.distributed as dist

address = os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"])
server = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
stores = [dist.TCPStore(*address), dist.TCPStore("127.0.0.1", server.port)]
dice = random.Random(1)
SHORT = timedelta(milliseconds=20)


def random_call():
    key, other, queue = dice.choice("abc"), dice.choice("abc"), dice.choice("qr")
    value, second = (dice.choice([b"", b"x", b"y", b"\0\xff" * 70000]) for _ in range(2))
    amount = dice.randint(-9, 9)
    return dice.choice(
        [
            lambda s: s.set(key, value),
            lambda s: s.check([key]) and s.get(key),
            lambda s: s.append(key, value),
            lambda s: (s.add("n" + key, amount), s.get("n" + key)),
            lambda s: s.compare_set(key, value, second),
            lambda s: s.delete_key(key if amount % 3 else "n" + key),
            lambda s: s.check([key, other, queue]),
            lambda s: s.multi_set([key, other], [value, second]),
            lambda s: s.check([key, other]) and s.multi_get([key, other]),
            lambda s: s.wait([key, other], SHORT) if amount == 0 else s.wait([]),
            lambda s: (s.num_keys(), sorted(s.list_keys())),
            lambda s: s.queue_push(queue, value),
            lambda s: s.queue_pop(queue, False),
            lambda s: s.queue_len(queue),
        ]
    )


def outcome(call, store):
    try:
        return call(store)
    except dist.DistError as error:
        return type(error)


calls = [random_call() for _ in range(2500)]
for number, call in enumerate(calls):
    ours, theirs = (outcome(call, store) for store in stores)
    assert ours == theirs, f"call {number}, line {call.__code__.co_firstlineno}"

for store in stores:
    other, got = store.clone(), []
    waits = [lambda: got.append(other.get("late")), lambda: got.append(other.queue_pop("later"))]  # noqa: B023
    if hasattr(store, "barrier"):
        waits.append(lambda: got.append(other.barrier("all", 2)))  # noqa: B023
    thread = threading.Thread(target=lambda waits=waits: [wait() for wait in waits])
    thread.start()
    store.set("late", "1")
    store.queue_push("later", "2")
    if hasattr(store, "barrier"):
        store.barrier("all", 2)
    thread.join()
    assert got[:2] == [b"1", b"2"] and len(got) == len(waits)

# PyTorch 2.1 sends no VALIDATE, and numbers its queries one lower: this is ADD, a byte at a time.
with socket.create_connection(address) as old:
    for byte in struct.pack("<BQ4sq", 3, 4, b"/old", 7):
        old.send(bytes([byte]))
    assert old.recv(8) == struct.pack("<q", 7) and stores[0].get("old") == b"7"
    old.send(struct.pack("<BQ", 0, 1 << 60))
    assert old.recv(1) == b""
print(len(calls), "calls agree")
