"""trun's worker library: a rank's identity and its collectives.

with trun.Worker() as w:
    w.allreduce(gradients)
"""

from ._errors import Error, MismatchError, PeerError, TaskError, TimeoutError, UsageError
from ._library import version as _version
from ._loader import ShuffleLoader
from ._pool import Pool, run_pool
from ._pool_worker import Task
from ._worker import Worker

__all__ = [
    "Error",
    "MismatchError",
    "PeerError",
    "Pool",
    "ShuffleLoader",
    "Task",
    "TaskError",
    "TimeoutError",
    "UsageError",
    "Worker",
    "run_pool",
]
__version__: str = _version

for _name in __all__:
    globals()[_name].__module__ = __name__  # So that a traceback shows the public name.
