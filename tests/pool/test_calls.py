"""map, imap, keys and shared values on one machine. The drivers make the assertions."""

import os
import re
import shutil

import pytest
from pool.programs import run_pool, script, start_pool
from support.gpus import with_gpus
from support.running import BUILD, PACKAGE, ROOT


def test_results_come_in_order_and_each_task_runs_once(local):
    body = """
        runs = itertools.count(1)
        def work(task):
            return task.payload, os.getpid(), next(runs)
        def main(pool):
            assert pool.workers == 3 and pool.map([]) == [] and list(pool.imap([])) == []
            results = pool.map(iter(range(5000)))
            assert [value for value, _, _ in results] == list(range(5000))
            runs_by_pid = {pid: runs for _, pid, runs in sorted(results, key=lambda each: each[2])}
            assert len(runs_by_pid) == 3 and sum(runs_by_pid.values()) == 5000
            large = [os.urandom(size) for size in (0, 70_000, 9_000_000)]
            assert [value for value, _, _ in pool.map(large)] == large
            print("checked")
            sys.exit(7)
    """
    assert run_pool(local, body, "-n", "3", status=7).out == "checked\n"


def test_imap_is_lazy_and_yields_as_tasks_finish(local):
    body = """
        def work(task):
            if task.payload == 0:
                await_file("others-done")
            return task.payload
        def main(pool):
            read = itertools.count()
            results = pool.imap(read)
            early = list(itertools.islice(results, 20000))
            assert 0 not in early and len(set(early)) == 20000
            assert next(read) < 22000
            touch("others-done")
            assert 0 in results
            assert pool.map([1, 2]) == [1, 2]  # While the other call is open.
            results.close()
            assert list(results) == []

            def broken():
                yield from (1, 2, 3)
                raise KeyError("input")
            seen = []
            error_of(lambda: seen.extend(pool.imap(broken())), KeyError)
            assert sorted(seen) == [1, 2, 3]
    """
    run_pool(local, body, "-n", "2")


def test_no_task_waits_behind_a_long_one(local):
    body = """
        def work(task):
            if task.payload == 3000:
                await_file("others-done")
        def main(pool):
            for count, _ in enumerate(pool.imap(range(4000)), 1):
                if count == 3999:
                    touch("others-done")
            assert count == 4000
    """
    run_pool(local, body, "-n", "2")


def test_keys_stay_and_shared_crosses_once(local):
    body = """
        class Model:
            arrivals = 0
            def __init__(self, number):
                self.number = number
            def __setstate__(self, state):
                Model.arrivals += 1
                self.__dict__ = state
        def work(task):
            task.state.setdefault("seen", []).append(task.payload)
            return WORKER, task.key, list(task.state["seen"]), task.shared.number, Model.arrivals
        def main(pool):
            homes = {}
            for number in range(4):
                keys = [(float(key) if number % 2 else key, "a") for key in range(90)]
                keys = keys[:: (-1) ** number]
                results = pool.map([number] * 90, keys=keys, shared=Model(number))
                for key, (worker, *rest) in zip(keys, results):
                    assert homes.setdefault(key, worker) == worker
                    assert rest == [key, list(range(number + 1)), number, number + 1]
            assert len(set(homes.values())) == 3
            assert pool.map(range(50), ["one"] * 50, Model(0))[-1][2] == list(range(50))
            assert all(len(each[2]) == 1 for each in pool.map(range(9), shared=Model(0)))
    """
    run_pool(local, body, "-n", "3")


def test_bad_calls_are_refused_and_the_pool_goes_on(local):
    body = """
        def work(task):
            return (lambda: 0) if task.payload == "function" else task.payload
        def main(pool):
            for words, call in {
                "2 payloads but 1 keys": lambda: pool.map([1, 2], keys=[1]),
                "ended before payload 1": lambda: list(pool.imap([1, 2], keys=iter([1]))),
                "hashable": lambda: pool.map([1], keys=[[]]),
                "limit of 16 KiB": lambda: pool.map([1], keys=["x" * 20000]),
                "payload 1 cannot be pickled": lambda: pool.map([1, pool]),
                "pinned to 'mars'": lambda: pool.map([1], hosts=["mars"]),
                "a job has one pool": lambda: trun.run_pool(main, work),
            }.items():
                assert words in str(error_of(call, trun.UsageError)), words
            assert "result cannot be pickled" in str(error_of(lambda: pool.map(["function"])))
            if os.fork() == 0:
                os._exit("fork" not in str(error_of(lambda: pool.map([1]), trun.UsageError)))
            assert os.wait()[1] == 0
            from concurrent.futures import ThreadPoolExecutor
            lists = [list(range(start, start + 500)) for start in range(4)]
            assert list(ThreadPoolExecutor(4).map(pool.map, lists)) == lists
    """
    run_pool(local, body, "-n", "2")


def test_the_drivers_port_serves_only_the_job(local):
    body = """
        import socket, struct
        def work(task):
            return task.payload
        def main(pool):
            host, port = os.environ["TRUN_DRIVER"].split(":")
            hello = struct.pack("<BII32sII", 0, 1, 32, b"0" * 32, 0, 1)
            for sent in (struct.pack("<IQ", len(hello), 0) + hello, struct.pack("<IQ", 1, 2**31)):
                with socket.create_connection((host, int(port))) as caller:
                    caller.sendall(sent)
                    assert caller.recv(1) == b""
            with socket.create_connection((host, int(port))):
                assert pool.map([1]) == [1]
    """
    run_pool(local, body, "-n", "1")


def test_slots_are_packed_by_device_and_workers_are_no_gang(local):
    body = """
        def work(task):
            assert not {"RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR"} & set(os.environ)
            assert trun.Worker("cpu").world_size == 1
            return int(WORKER), os.environ.get("CUDA_VISIBLE_DEVICES")
        def main(pool):
            print(*(mask for _, mask in sorted(pool.map(range(pool.workers), range(pool.workers)))))
    """
    gpus = with_gpus(local.tmp, 2)
    first, second, third, fourth = run_pool(local, body, *gpus, "--gpus-per-rank=0.4").out.split()
    assert first == second != third == fourth and "," not in first + third
    plan = local.run("pool", *gpus, "--gpus-per-rank=0.4", "--dry-run", "--json").json()
    assert [worker["gpus"] for worker in plan["ranks"]] == [[0], [0], [1], [1]]
    assert run_pool(local, body, *gpus).out.split() == [first, third]
    assert 1 <= len(run_pool(local, body).out.split()) <= len(os.sched_getaffinity(0))


def test_progress_shows_on_a_terminal_and_in_status(local, terminal):
    body = """
        def work(task):
            await_file(f"go-{task.payload // 10}")
            assert task.payload != 3
        def main(pool):
            pool.map(range(30), return_exceptions=True)
    """
    run = start_pool(local, body, "-n", "2", **terminal.streams)
    terminal.wait_for("0 of 30 done")
    local.write("go-0", "")
    counts = {"succeeded": 9, "failed": 1, "running": 2, "total": 30}
    local.wait_for_status(lambda job: job.get("tasks") == counts)
    assert "10 of 30 done, 1 failed, 2 running" in local.run("status", "last").out
    terminal.wait_for("/s, ETA ")
    local.write("go-1", "")
    local.write("go-2", "")
    run.expect(0)
    assert local.status()["tasks"] == {**counts, "succeeded": 29, "running": 0}


def test_outside_a_pool(local):
    body = """
        def work(task):
            return task.payload + task.shared, os.getpid()
        def main(pool):
            assert pool.map([1, 2], shared=1) == [(2, os.getpid()), (3, os.getpid())]
            assert "TypeError" in error_of(lambda: pool.map([None])).traceback
    """
    local.write("job.py", script(body))
    if BUILD.name == "release":
        local.spawn("python3", "-B", "job.py", env=PACKAGE).expect(0)
    assert "start it with: trun pool PROGRAM" in local.run("-n", "2", "job.py", status=1).err


def test_fedavg_template_learns_and_loads_data_once(local):
    local.run("init", "fedavg")
    out = local.run("pool", "-n", "3", "fedavg.py").out
    accuracies = [float(value) for value in re.findall(r"accuracy ([\d.]+)", out)]
    assert accuracies[0] < 0.35 and accuracies[0] < accuracies[1] < accuracies[-1] > 0.8
    assert re.findall(r"(\d+) clients loaded", out) == ["100"] + ["0"] * 7


@pytest.mark.skipif(BUILD.name != "release", reason="links against the release build")
def test_cpp_pool(local):
    shutil.copy(ROOT / "tests/pool/squares.cpp", local.folder)
    flags = ["-std=c++17", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/worker/include", "-pthread"]
    local.spawn("c++", *flags, "squares.cpp", BUILD / "lib/libtrun.a", "-o", "squares").expect(0)
    expected = "11 14 19\nvisits 2\ntask 1: no number\nsum 332833500\n"
    assert local.run("pool", "-n", "2", "./squares", status=5).out == expected
    assert local.spawn("./squares").expect(5).out == expected
