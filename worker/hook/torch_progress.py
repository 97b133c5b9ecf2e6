"""A thread that answers the agent's questions from PyTorch's flight recorder.

A question is one letter, and its answer one line of JSON, which agent/inspect/hook_port.cpp reads.
The recorder's names are private to PyTorch, so any surprise turns the reading of it off.
"""

from __future__ import annotations

import _thread
import atexit
import faulthandler
import json
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    Json = dict[str, Any]

DUMPS = ("_dump_fr_trace_json", "_dump_nccl_trace_json")
# In other collectives, ranks may rightly pass tensors of different sizes.
EQUAL_SIZES = ("all_reduce", "broadcast", "reduce", "all_gather", "_all_gather_base")
ENTRIES_MAX = 128
FRAMES_MAX = 64
SMALL_TENSOR = 1024
# With a long recorder, times are read more rarely, so that they take no more than this of a core.
CPU_SHARE_MAX = 0.003


def runs_of(ranks: list[int]) -> list[int]:
    """Returns the first, the step and the count of each evenly spaced run."""
    runs: list[int] = []
    for rank in ranks:
        if runs and runs[-1] == 1:
            runs[-2:] = rank - runs[-3], 2
        elif runs and rank == runs[-3] + runs[-2] * runs[-1]:
            runs[-1] += 1
        else:
            runs += rank, 1, 1
    return runs


def operation_of(entry: Json) -> str:
    return str(entry["profiling_name"].partition(":")[2])


def call_of(entry: Json) -> Json:
    operation = operation_of(entry)
    tensors = zip(entry["input_dtypes"], entry["input_sizes"])
    sizes = " ".join(f"{kind}{shape}" for kind, shape in tensors)
    return {
        "operation": operation,
        "sizes": sizes[:200] if operation in EQUAL_SIZES else "",
        "sequence": entry["collective_seq_id"],
        "began": entry["time_created_ns"],
    }


def kind_of(entry: Json) -> int:
    """Equal calls have equal kinds. A call that moves little, such as a barrier, has 0."""
    shape = tuple(entry["input_sizes"][0]) if entry["input_sizes"] else ()
    count = 1
    for size in shape:
        count *= size
    is_small = count <= SMALL_TENSOR or "broadcast" in entry["profiling_name"]
    return 0 if is_small else 1 + hash((len(entry["profiling_name"]), shape)) % 2**31


def describe_group(entries: list[Json], with_times: bool) -> Json:
    # A group that was destroyed may have had the same name.
    entries = [each for each in entries if each["pg_id"] == entries[-1]["pg_id"]]
    calls = [each for each in entries if not each["is_p2p"]]
    group: Json = {"uses_p2p": len(calls) < len(entries)}
    if not calls:
        return group
    latest = calls[-1]
    # Gloo lists no send or receive, but counts them.
    if latest["profiling_name"].startswith("gloo:"):
        group["uses_p2p"] = latest["op_id"] != latest["collective_seq_id"]
    group["latest"] = call_of(latest)
    for entry in reversed(calls):
        if entry["retired"]:
            break
        group["open"] = call_of(entry)
    if with_times:
        group["sequences"] = [each["collective_seq_id"] for each in calls[-ENTRIES_MAX:]]
        group["times"] = [each["time_created_ns"] for each in calls[-ENTRIES_MAX:]]
        group["kinds"] = [kind_of(each) for each in calls[-ENTRIES_MAX:]]
    return group


class Recorder:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self.is_off = False
        self.status: list[Json] = []
        self.groups: list[Json] | None = None  # These go with that status.

    def read(self, question: bytes) -> Json:
        """Returns nothing unless this is a rank of a process group that spans its world."""
        try:
            return {} if self.is_off else self.try_to_read(question)
        except Exception:
            self.is_off = bool(self.status)  # Until then, PyTorch may be half imported.
            return {}

    def try_to_read(self, question: bytes) -> Json:
        world = sys.modules["torch.distributed.distributed_c10d"]._world
        default = world.default_pg
        place = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
        if default is None or (default.rank(), default.size()) != place:
            return {}
        status = [each["pg_status"] for each in self.dump(with_entries=False)]
        has_moved, self.status = status != self.status, status
        counts = (group["last_completed_collective"] for each in status for group in each.values())
        answer: Json = {"finished": sum(int(count) + 1 for count in counts)}
        affordable = CPU_SHARE_MAX * (10 + time.monotonic() - self.began)
        with_times = question == b"t" and time.thread_time() < affordable
        if has_moved:
            self.groups = None
        if with_times or (self.groups is None and (question == b"l" or not has_moved)):
            self.groups = self.list_groups(world, with_times)
        if self.groups is not None:
            answer["groups"] = self.groups
            self.groups = [
                {**each, "sequences": [], "times": [], "kinds": []} for each in self.groups
            ]
        return answer

    def dump(self, with_entries: bool) -> list[Json]:
        native = sys.modules["torch._C._distributed_c10d"]
        functions = [getattr(native, name) for name in DUMPS if hasattr(native, name)]
        dumps = [json.loads(each(with_entries, False)) for each in functions]
        if not dumps or not all(each["version"].startswith("2.") for each in dumps):
            raise NotImplementedError
        return [{"pg_status": {}, "entries": [], **each} for each in dumps]

    def list_groups(self, world: Any, with_times: bool) -> list[Json]:
        ranks = dict(world.pg_group_ranks)
        members = {
            name: ranks[group] for group, name in dict(world.pg_names).items() if group in ranks
        }
        entries: dict[tuple[str, str], list[Json]] = {}
        for dump in self.dump(with_entries=True):
            for entry in dump["entries"]:
                backend = entry["profiling_name"].partition(":")[0]
                entries.setdefault((entry["process_group"][0], backend), []).append(entry)
        return [
            {
                "name": f"{name} {backend}",
                "description": own[-1]["process_group"][1],
                "runs": runs_of(sorted(members[name])),
                **describe_group(own, with_times),
            }
            for (name, backend), own in entries.items()
            if name in members
        ]


def frames_of(thread: int) -> list[tuple[str, str, int]]:
    frame = sys._current_frames().get(thread)
    frames: list[tuple[str, str, int]] = []
    while frame is not None and len(frames) < FRAMES_MAX:
        frames.append((frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno or 0))
        frame = frame.f_back
    return frames


def store_being_called(thread: int) -> str:
    """Returns HOST:PORT while the thread is connecting to the store in init_process_group."""
    frame = sys._current_frames().get(thread)
    if frame is None or frame.f_code.co_name != "_create_c10d_store":
        return ""
    return f"{frame.f_locals.get('hostname')}:{frame.f_locals.get('port')}"


class Server:
    def __init__(self, descriptor: int, inode: int, stack_signal: int) -> None:
        self.descriptor, self.inode, self.stack_signal = descriptor, inode, stack_signal
        self.pid = os.getpid()
        threading = sys.modules.get("threading")
        self.main_thread = threading.main_thread().ident if threading else _thread.get_ident()
        self.recorder = Recorder()
        self.busy = _thread.allocate_lock()

    def is_connected(self) -> bool:
        """The program may have closed the descriptor, and used its number again."""
        return os.fstat(self.descriptor).st_ino == self.inode

    def send(self, line: str) -> None:
        data = f"\n{line}\n".encode()
        while data and self.is_connected():
            data = data[os.write(self.descriptor, data) :]

    def answer(self, question: bytes) -> str:
        asked_at = time.time_ns()
        answer = {} if question == b"k" else self.recorder.read(question)
        groups = answer.get("groups")
        if question == b"k" or (groups is not None and not any("open" in each for each in groups)):
            answer["frames"] = frames_of(self.main_thread)
        if not answer and (store := store_being_called(self.main_thread)):
            answer["store"] = store
        text = json.dumps(answer)[1:-1] + "," * bool(answer)
        return f'{{{text}"asked_at": {asked_at}, "answered_at": {time.time_ns()}}}'

    def serve(self) -> None:
        try:
            signals = sys.modules["_signal"]
            signals.pthread_sigmask(
                signals.SIG_BLOCK, signals.valid_signals() - {self.stack_signal}
            )
            self.send(f'{{"thread": {_thread.get_native_id()}}}')
            while self.is_connected() and (question := os.read(self.descriptor, 1)):
                with self.busy:
                    line = self.answer(question)
                self.send(line)
        except Exception:
            return

    def stop(self) -> None:
        """A thread that is inside PyTorch while Python shuts down would abort the process."""
        if os.getpid() == self.pid:
            self.busy.acquire(timeout=5)


def start(descriptor: int, inode: int, stack_signal: int) -> None:
    server = Server(descriptor, inode, stack_signal)
    if not server.is_connected():
        return
    # The signal now goes to the new thread, which shows the others even while one holds the GIL.
    faulthandler.register(stack_signal, descriptor, all_threads=True)
    atexit.register(server.stop)
    _thread.start_new_thread(server.serve, ())
