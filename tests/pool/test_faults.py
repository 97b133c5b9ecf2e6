"""Tasks that raise, die, hang and leak; workers that cannot start; hosts that vanish."""

import os
import signal

import pytest
from pool.programs import run_pool, start_pool
from support.gpus import with_gpus
from support.running import SANITIZED, alive, parent_of, wait_until


def test_an_exception_fails_its_task_alone(local):
    body = """
        def work(task):
            return 6 // task.payload, os.getpid()
        def main(pool):
            before = pool.map([1])
            error = error_of(lambda: pool.map([3, 0, 2, 0]))
            assert (error.index, error.attempts, error.host) == (1, 1, HOST)
            assert "in work" in error.traceback and "_pool" not in error.traceback
            assert [error.results[0][0], error.results[2][0], error.results[3].index] == [2, 3, 3]
            results = pool.imap([0, 1])
            error_of(lambda: next(results))
            assert list(results) == before
            pool.map([0])
    """
    err = run_pool(local, body, "-n", "1", status=1).err
    assert "trun.TaskError: task 0 failed on" in err and "ZeroDivisionError" in err


@pytest.mark.parametrize("retries", [0, 2])
def test_a_task_that_kills_workers_fails_alone(local, retries):
    body = f"""
        def work(task):
            if task.payload == 1500:
                with open("attempts", "a") as log:
                    print(task.attempt, file=log)
                print("about to die", file=sys.stderr)
                os.kill(os.getpid(), signal.SIGSEGV)
            if task.payload == 700 and task.attempt < {retries}:
                os._exit(0)
            return task.payload
        def main(pool):
            results = pool.map(range(3000), return_exceptions=True)
            error = results.pop(1500)
            assert results == [each for each in range(3000) if each != 1500]
            assert error.attempts == {retries + 1}, error
            assert "SIGSEGV" in str(error) and "about to die" in str(error), error
    """
    run_pool(local, body, "-n", "2", f"--retries={retries}")
    assert (local.folder / "attempts").read_text().split() == list("012"[: retries + 1])


def test_a_task_that_hangs_is_killed_and_run_again(local):
    body = """
        def work(task):
            if task.attempt < task.payload:
                touch(f"{os.getpid()}.hung")
                os.kill(os.getpid(), signal.SIGSTOP)
            return task.attempt
        def main(pool):
            slow, hopeless, quick = pool.map([1, 9, 0], return_exceptions=True)
            assert (slow, quick, hopeless.attempts) == (1, 0, 2)
            assert "timed out" in str(hopeless)
            hung = list(pathlib.Path().glob("*.hung"))
            assert len(hung) == 3 and not any(os.path.exists(f"/proc/{each.stem}") for each in hung)
    """
    run_pool(local, body, "-n", "2", "--task-timeout=700ms", "--retries=1")


LEAKS = """
    held = []
    def work(task):
        held.append(b"x" * task.shared)
        if folder := os.environ.get("STAND_IN_FOLDER"):
            usage = f"1, 80000\\n{os.getpid()}, {len(held) * 400}\\n"
            pathlib.Path(folder, "test.usage").write_text(usage)
        task.state["visits"] = task.state.get("visits", 0) + 1
        return len(held), task.state["visits"], task.attempt
    def main(pool):
        results = pool.map(range(8), ["key"] * 8, shared=int(os.environ["LEAK"]))
        assert results == [(count, count, 0) for count in (1, 2, 3, 1, 2, 3, 1, 2)], results
"""


@pytest.mark.parametrize("limit", ["--recycle-after=3", "--max-rss=110M", "--max-gpu-memory=1G"])
def test_a_leaking_worker_is_replaced_between_tasks(local, limit):
    if "rss" in limit and SANITIZED:
        pytest.skip("a sanitizer's own memory counts too")
    options = with_gpus(local.tmp, 1) if "gpu" in limit else []
    leak = 38_000_000 if "rss" in limit else 1
    run = run_pool(local, LEAKS, "-n", "1", limit, f"-xLEAK={leak}", "--retries=0", *options)
    assert run.err.count("replacing this worker") == (0 if "recycle" in limit else 2)


def test_what_a_worker_has_forked_ends_with_it(local):
    body = """
        def work(task):
            if task.attempt == 0:
                if os.fork() == 0:  # It holds the connection to the driver open.
                    print("pid", os.getpid())
                    touch("forked")
                    time.sleep(600)
                await_file("forked")
                os._exit(1)
            await_file("seen")
        def main(pool):
            pool.map([0])
    """
    run = start_pool(local, body, "-n1")
    (child,) = run.pids(1)
    wait_until(lambda: not alive(child), "the end of the dead worker's child", timeout=20)
    local.write("seen", "")
    run.expect(0)


def test_a_gpu_limit_that_cannot_be_checked_says_so(local):
    body = "work = repr\ndef main(pool): pool.map(range(5))"
    local.write("bin/nvidia-smi", "#!/bin/sh\nexit 9\n")
    options = ("-n1", "--max-gpu-memory=1G", f"-xPATH={local.folder}/bin:/usr/bin")
    assert run_pool(local, body, *options).err.count("cannot be checked") == 1


def test_workers_that_cannot_start_are_given_up(local):
    body = """
        if WORKER in os.environ["BROKEN"].split():
            import no_such_module
        def work(task):
            return WORKER
        def main(pool):
            print(*set(pool.map(range(20), range(20))))
    """
    assert run_pool(local, body, "-n2", "-xBROKEN=0").out == "1\n"
    err = run_pool(local, body, "-n2", "-xBROKEN=0 1", status=1).err
    assert "giving up" in err and "no worker left" in err and "no_such_module" in err


def test_an_interrupt_ends_every_process(local):
    body = """
        def work(task):
            print("pid", os.getpid())
            time.sleep(600)
        def main(pool):
            print("pid", os.getpid())
            pool.map(range(9))
    """
    run = start_pool(local, body, "-n2")
    pids = run.pids(3)
    run.process.send_signal(signal.SIGINT)
    run.expect(130)
    assert not any(map(alive, pids))


ACROSS_HOSTS = """
    def work(task):
        if task.payload == "die" and task.attempt == 0:
            os._exit(1)
        if task.payload == "hang" and HOST == "node2":
            print("pid", os.getpid())
            time.sleep(600)
        task.state["visits"] = task.state.get("visits", 0) + 1
        return HOST, task.state["visits"]
    def main(pool):
        assert pool.hosts == ["node1", "node2"]
        pins = ["node2", "node1", "node2"] * 20
        assert [host for host, _ in pool.map(range(60), hosts=pins)] == pins
        assert pool.map([0, 0], "ab", hosts=["node1", "node2"]) == [("node1", 1), ("node2", 1)]
        if "RETRIES" in os.environ:
            assert pool.map([0, "die"], "ab") == [("node1", 2), ("node2", 1)]
        moved, pinned = pool.map(["hang", 0], "bb", hosts=[None, "node2"], return_exceptions=True)
        assert moved == ("node1", 1), moved
        assert pinned.host == "node2" and "host node2 lost" in str(pinned), pinned
        assert "no worker is left" in str(error_of(lambda: pool.map([0], hosts="node2")))
        assert {host for host, _ in pool.map(range(50), range(50))} == {"node1"}
"""


def test_pins_and_the_loss_of_a_host(lab):
    run = start_pool(lab, ACROSS_HOSTS, "-H", lab.all, "-n4", "-xRETRIES=1", "--host-timeout=2")
    run.pids(1)
    lab[2].cut()
    assert "host node2 lost" in run.expect(0).err
    lab[2].heal()
    lab.assert_clean()

    run = start_pool(lab, ACROSS_HOSTS, "-H", lab.all, "-n4", "--retries=0")
    (worker,) = run.pids(1)
    os.kill(parent_of(parent_of(worker)), signal.SIGKILL)  # Its agent.
    run.expect(0)
    lab.assert_clean()

    body = "work = repr\ndef main(pool): print('pid', os.getpid()); time.sleep(600)"
    run = start_pool(lab, body, "-H", lab.all)
    os.kill(parent_of(parent_of(run.pids(1)[0])), signal.SIGKILL)
    assert "with the driver" in run.expect(125).err
    wait_until(lambda: not lab[2].job_processes(), "the end of the workers")
