"""Small pools in Python, for the tests beside this file."""

import textwrap

PRELUDE = """
import itertools, os, pathlib, signal, sys, time, trun
WORKER, HOST = os.environ.get("TRUN_WORKER"), os.environ.get("TRUN_HOST")

def await_file(name):
    while not os.path.exists(name):
        time.sleep(0.005)

def touch(name):
    pathlib.Path(name).touch()

def error_of(action, kind=trun.TaskError):
    try:
        action()
    except kind as error:
        return error
    raise AssertionError("nothing was raised")
"""


def script(body):
    """`body` defines main(pool) and work(task)."""
    return PRELUDE + textwrap.dedent(body) + "\ntrun.run_pool(driver=main, worker=work)\n"


def start_pool(machine, body, *options, **more):
    machine.write("job.py", script(body))
    return machine.start("pool", *options, "job.py", **more)


def run_pool(machine, body, *options, status=0):
    return start_pool(machine, body, *options).expect(status)
