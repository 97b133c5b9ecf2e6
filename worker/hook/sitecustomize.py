"""Lets a rank's agent see its Python stack, and how far its PyTorch collectives have come.

Every Python that a rank starts runs this first, however old it is. So it is short, has its types in
comments, and fails in silence. The rest is loaded only if the program imports PyTorch.
"""

import os
import sys

STACK_SIGNAL = 61  # The agent sends it only while its handler is in place.


def fit_environment_to(package):  # type: (str) -> None
    """Changes the variables that would mislead this one package, and that others may need."""
    variables = os.environ
    if package == "jax":
        # It would bind here even if the script names another address for the others to call.
        bind = "JAX_COORDINATOR_BIND_ADDRESS"
        if bind in variables and variables[bind] == variables.get("JAX_COORDINATOR_ADDRESS"):
            del variables[bind]
    elif package == "ignite" and "SLURM_JOB_ID" in variables and "LOCAL_RANK" in variables:
        # In an allocation, it insists on being one of Slurm's tasks.
        variables.setdefault("SLURM_PROCID", variables.get("RANK", "0"))
        variables.setdefault("SLURM_LOCALID", variables["LOCAL_RANK"])
        variables.setdefault("SLURM_NTASKS", variables.get("WORLD_SIZE", "1"))


class ImportWatcher:
    """Stands among the import system's finders to hear of frameworks, and finds nothing."""

    def __init__(self, descriptor, folder):  # type: (int, str) -> None
        self.descriptor = descriptor
        self.path = os.path.join(folder, "torch_progress.py")
        self.pid = os.getpid()
        self.inode = os.fstat(descriptor).st_ino

    def find_spec(self, name, path=None, target=None):  # type: (str, object, object) -> None
        fit_environment_to(name)
        if name != "torch" or self.pid != os.getpid():
            return
        self.pid = 0
        try:
            names = {"__name__": "trun_torch_progress"}  # type: dict[str, object]
            with open(self.path, "rb") as source:
                exec(compile(source.read(), self.path, "exec"), names)
            names["start"](self.descriptor, self.inode, STACK_SIGNAL)  # type: ignore[operator]
        except Exception:
            return


def connect():  # type: () -> None
    import _socket
    import faulthandler

    # A child inherits this variable, and has another pid. A program that execs keeps its own.
    if os.environ.setdefault("TRUN_HOOK_PID", str(os.getpid())) != str(os.getpid()):
        return
    socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_STREAM)
    failure = socket.connect_ex("\0" + os.environ["TRUN_HOOK"])
    descriptor = socket.detach()
    if failure:
        os.close(descriptor)
        return
    faulthandler.register(STACK_SIGNAL, descriptor, all_threads=False)
    sys.meta_path.insert(0, ImportWatcher(descriptor, os.path.dirname(__file__)))


def run_the_users_own():  # type: () -> None
    sys.path[:] = [folder for folder in sys.path if not folder.endswith("/trun-hook")]
    own = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if getattr(error, "name", __name__) != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


try:  # noqa: SIM105 - contextlib would take a millisecond to import.
    if "TRUN_HOOK" in os.environ:
        connect()
except Exception:
    pass
run_the_users_own()
