"""The programs behind the recorded conversations: `speakers.py NAME` is a rank, driver or worker.

Each checks what the library makes of the answers. Whoever plays the agent makes a file RANK-LABEL
for each message, by which the programs wait for each other.
"""

import ctypes
import os
import sys
import time

import trun

OK, USAGE, TIMEOUT, MISMATCH, PEER = range(5)
INT32, SUM = 2, 0
RANK = int(os.environ.get("RANK", 0))
# The C ABI sends plain bytes, where the package would send pickles that vary with Python.
c = ctypes.CDLL("libtrun.so.1")
c.trun_error_ranks.restype = ctypes.POINTER(ctypes.c_int)
c.trun_bytes_list_item.restype = ctypes.c_void_p
size_t = ctypes.c_size_t
worker = ctypes.c_void_p()


class CallOptions(ctypes.Structure):
    _fields_ = [("size", size_t), ("timeout", ctypes.c_double)]


def within(seconds):
    return ctypes.byref(CallOptions(ctypes.sizeof(CallOptions), seconds))


def await_file(name):
    deadline = time.monotonic() + 60
    while not os.path.exists(name):
        assert time.monotonic() < deadline, name
        time.sleep(0.005)


def blamed():
    count = size_t()
    return c.trun_error_ranks(ctypes.byref(count))[: count.value]


def create():
    return c.trun_worker_create(None, ctypes.byref(worker))


def exchange(function, *root):
    result, size, items = ctypes.c_void_p(), size_t(), []
    assert function(worker, b"r%d" % RANK, size_t(2), *root, ctypes.byref(result), None) == OK
    for index in range(c.trun_bytes_list_count(result)):
        item = c.trun_bytes_list_item(result, size_t(index), ctypes.byref(size))
        items.append(ctypes.string_at(item, size.value))
    return items


def allreduce(options=None):
    value = ctypes.byref(ctypes.c_int(1))
    return c.trun_allreduce(worker, value, value, size_t(1), INT32, SUM, options)


def objects():
    assert create() == OK
    assert c.trun_barrier(worker, b"step", within(90)) == OK
    assert exchange(c.trun_broadcast_object, 1) == [b"r1"]
    assert exchange(c.trun_gather_object, 1) == [b"r0", b"r1"] * RANK
    assert exchange(c.trun_allgather_object) == [b"r0", b"r1"]
    assert c.trun_consensus(worker, b"r%d" % RANK, size_t(2), None, None) == MISMATCH


def late_for_a_barrier():
    assert create() == OK
    if RANK == 1:
        await_file("0-verdict-timeout")
    assert c.trun_barrier(worker, b"step", within(0.05)) == TIMEOUT and blamed() == [1]


def late_for_an_allreduce():
    assert create() == OK
    if RANK == 1:
        await_file("0-report-waiting-allreduce")
    assert allreduce() == OK


def absent_from_an_allreduce():
    assert create() == OK
    if RANK == 1:
        await_file("0-report-closed")
    else:
        assert allreduce(within(0.3)) == TIMEOUT and blamed() == [1]


def both_send():
    assert create() == OK
    data = ctypes.create_string_buffer(64 << 20)
    assert c.trun_send(worker, data, size_t(16 << 20), INT32, 1 - RANK, None) == MISMATCH
    assert sorted(blamed()) == [0, 1]


def sender_has_left():
    assert create() == OK
    if RANK == 0:
        value = ctypes.byref(ctypes.c_int())
        assert c.trun_recv(worker, value, size_t(1), INT32, 1, None) == PEER and blamed() == [1]


def wrong_world_size():
    os.environ["WORLD_SIZE"] = "2"
    assert create() == MISMATCH and blamed() == [0]


def wrong_token():
    os.environ["TRUN_TOKEN"] = "wrong"
    assert create() == USAGE


def pool_of_two():
    def drive(pool):
        assert (pool.workers, pool.hosts) == (2, ["localhost"])

    if os.environ["TRUN_POOL"] == "worker":
        await_file("never")
    trun.run_pool(driver=drive, worker=print)


def pool_replaces_a_worker():
    def work(task):
        if task.payload == "hang":
            await_file("never")
        return os.environ["TRUN_WORKER_GENERATION"]

    def drive(pool):
        assert isinstance(pool.map(["hang"], return_exceptions=True)[0], trun.TaskError)
        assert pool.map(["a", "b"]) == ["1", "1"]

    trun.run_pool(driver=drive, worker=work)


def pool_gives_a_worker_up():
    def drive(pool):
        try:
            pool.map(["a"])
        except trun.PeerError:
            return
        raise AssertionError("the task has run")

    if os.environ["TRUN_POOL"] == "worker":
        await_file("0-news-started")
        sys.exit(3)
    trun.run_pool(driver=drive, worker=print)


globals()[sys.argv[1]]()
c.trun_worker_close(worker)
