"""Arrays, tensors and large shared values. The drivers make the assertions."""

import pytest
from pool.programs import run_pool
from support.gpus import PYTHON
from support.running import SANITIZED


def test_arrays_and_tensors_arrive_whole_and_writable(local):
    body = """
        import gc, numpy as np, torch
        def values():
            square = np.arange(40_000.0).reshape(200, 200)
            fixed = square.copy()
            fixed.flags.writeable = False
            tensor = torch.arange(40_000.0).reshape(200, 200)
            return [
                square, square.T, square[::2], fixed, square.astype(">i4"), np.arange(3), square,
                tensor, tensor.T, tensor[50:], tensor.bfloat16(), tensor > 9, tensor.to_sparse(),
                tensor.cfloat().conj(), tensor.clone().requires_grad_(), torch.nn.Parameter(tensor),
            ]
        def check(found):
            assert found[0] is found[6]
            for own, expected in zip(found, values(), strict=True):
                assert type(own) is type(expected) and own.dtype == expected.dtype
                if torch.is_tensor(own):
                    assert own.requires_grad == expected.requires_grad
                    own, expected = own.to_dense(), expected.to_dense()
                assert (own == expected).all()
        def work(task):
            check(task.shared)
            check(task.state.setdefault("first", task.payload))
            return task.payload
        def main(pool):
            rounds = [pool.map([values()] * 4, range(4), values()) for _ in range(3)]
            gc.collect()
            for result in sum(rounds, []):
                check(result)
                result[0] += 1
                result[7] += 1
    """
    run_pool(local, body, "-n2", PYTHON)


@pytest.mark.skipif(SANITIZED, reason="the sanitizers hold freed memory")
def test_a_result_is_held_once_and_freed(local):
    body = """
        import numpy as np
        def peak_mb():
            return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1000
        before = peak_mb()
        def work(task):
            return np.ones(100_000_000, "u1"), peak_mb() - before
        def main(pool):
            for _ in range(4):
                [(array, worker_mb)] = pool.map([0])
                assert array.all() and worker_mb < 130 and peak_mb() - before < 130
                del array
    """
    run_pool(local, body, "-n1", PYTHON)


def test_a_write_to_shared_stays_within_the_worker(local):
    body = """
        import numpy as np
        def work(task):
            task.shared[:] += 1
            touch(f"wrote-{task.payload}")
            await_file(f"wrote-{1 - task.payload}")
            return int(task.shared.max())
        def main(pool):
            assert pool.map([0, 1], keys=[0, 1], shared=np.zeros(1_000_000)) == [1, 1]
    """
    run_pool(local, body, "-n2", PYTHON)


def test_shared_outlives_the_worker_that_got_it_and_calls_that_end_early(local):
    body = """
        def work(task):
            if task.payload % 7 == 0 and task.attempt == 0:
                os._exit(1)
            return task.shared[-9:]
        def main(pool):
            for _ in range(3):
                model = os.urandom(3_000_000)
                next(pool.imap(itertools.repeat(1), shared=model))
                assert pool.map(range(20), shared=model) == [model[-9:]] * 20
    """
    run_pool(local, body, "-n3", "--recycle-after=4")


def test_shared_crosses_to_each_host_once(lab):
    body = """
        def bytes_sent():
            (line,) = (line for line in open("/proc/net/dev") if "eth0:" in line)
            return int(line.split(":")[1].split()[8])
        def work(task):
            return WORKER, task.shared[-9:]
        def main(pool):
            model, before = os.urandom(10_000_000), bytes_sent()
            workers, ends = zip(*pool.map(range(60), keys=range(60), shared=model))
            assert len(set(workers)) == 6 and set(ends) == {model[-9:]}
            assert 10e6 < bytes_sent() - before < 12e6
    """
    run_pool(lab, body, "-H", "node1:2,node2:4")


@pytest.mark.skipif(SANITIZED, reason="a child that starts Python anew loses its parent's data")
@pytest.mark.parametrize(
    "start",
    ["get_context('spawn').Pool(1).apply(int)", "get_context('forkserver').Pool(1).apply(int)"],
)
def test_spawning_without_the_main_guard_names_the_guard(local, start):
    body = f"""
        import multiprocessing
        def work(task):
            return multiprocessing.{start}
        def main(pool):
            pool.map([0])
    """
    assert 'if __name__ == "__main__"' in run_pool(local, body, "-n1", "--retries=0", status=1).err
