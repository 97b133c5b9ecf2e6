"""Every rank contributes its number, and all of them get the sum.

Run it with `trun -n 4 worker.py`; trun brings its own package, so there is nothing to install.
"""

from array import array

import trun

with trun.Worker() as worker:
    settings = worker.broadcast_object({"length": 1024} if worker.is_main else {})
    values = array("f", [worker.rank + 1] * settings["length"])  # Or NumPy's, or a tensor.
    worker.allreduce(values)
    print(f"rank {worker.rank} of {worker.world_size}: the sum is {values[0]:g}")
    worker.barrier("done")
