"""Runs a piece of Python on every rank, and collects what the ranks report."""

import json
import textwrap

PRELUDE = '''
import functools, itertools, json, os, signal, sys, time, trun
w = trun.Worker()
Loader = functools.partial(trun.ShuffleLoader, w)

def report(value):
    """Rank 0 prints every rank's value, as one line."""
    values = w.gather_object(value)
    if w.is_main:
        print(json.dumps(values, default=lambda data: data.decode("latin-1")))

def error_of(action):
    try:
        action()
    except trun.Error as error:
        return f"{type(error).__name__}: {error}"

def bytes_read():
    return int(open("/proc/self/io").read().split()[1])
'''


def start(machine, ranks, body, *options, python="python3"):
    machine.write("rank.py", PRELUDE + textwrap.dedent(body))
    return machine.start("-n", str(ranks), "--prefix=", *options, python, "rank.py")


def reports(machine, ranks, body, *options, **more):
    """For each call of report(), the list of the ranks' values."""
    run = start(machine, ranks, body, *options, **more).expect(0)
    return [json.loads(line) for line in run.out.splitlines()]


def global_batches(by_rank):
    steps = range(max(map(len, by_rank)))
    return [[record for own in by_rank if at < len(own) for record in own[at]] for at in steps]


def in_order(by_rank):
    return [record for batch in global_batches(by_rank) for record in batch]


def write_lines(machine, folder, counts):
    """A file for each count, with lines of many lengths. Returns all the lines."""
    every = []
    for part, count in enumerate(counts):
        lines = [f"{part}-{at}" + "x" * (at * 7 % 23) for at in range(count)]
        machine.write(f"{folder}/{part:05}.txt", "".join(line + "\n" for line in lines))
        every += lines
    return every
