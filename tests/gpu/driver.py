"""Arrays, busy streams and graphs through libcuda alone, be it the real one or the stand-in."""

import contextlib
import ctypes
import struct

NOT_READY = 600
LEGACY_STREAM, PER_THREAD_STREAM = 1, 2
library = ctypes.CDLL("libcuda.so.1")


def cuda(name, *arguments):
    wide = [ctypes.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    result = getattr(library, name)(*wide)
    assert result == 0, f"{name} gave {result}"


def made_by(name, *arguments):
    handle = ctypes.c_uint64()
    cuda(name, ctypes.byref(handle), *arguments)
    return handle.value


def use_device(index):
    cuda("cuInit", 0)
    cuda("cuCtxPushCurrent_v2", made_by("cuDevicePrimaryCtxRetain", index))


def new_stream():
    return made_by("cuStreamCreate", 1)


def is_busy(stream):
    return library.cuStreamQuery(ctypes.c_void_p(stream)) == NOT_READY


def keep_busy(stream, seconds):
    """Queues work that takes this long."""
    cuda("cuLaunchHostFunc", stream, ctypes.CDLL(None).usleep, int(seconds * 1e6))


class Number:
    """An array of one int32."""

    def __init__(self, value, stream):
        self.address, self.stream = made_by("cuMemAlloc_v2", 4), stream
        cuda("cuMemcpyHtoD_v2", self.address, struct.pack("i", value), 4)
        cuda("cuStreamSynchronize", 0)
        self.__cuda_array_interface__ = {
            "shape": (1,),
            "typestr": "<i4",
            "data": (self.address, False),
            "version": 3,
            "stream": stream,
        }

    def queue_copy_from(self, other):
        cuda("cuMemcpyDtoDAsync_v2", self.address, other.address, 4, self.stream)

    def value(self):
        data = ctypes.create_string_buffer(4)
        cuda("cuMemcpyDtoH_v2", data, self.address, 4)
        return struct.unpack("i", data.raw)[0]


class Graph(contextlib.AbstractContextManager):
    """Captures the work that a `with` block puts on the stream."""

    def __init__(self, stream):
        self.stream = stream
        cuda("cuStreamBeginCapture_v2", stream, 0)

    def __exit__(self, *_):
        self.graph = ctypes.c_uint64()
        cuda("cuStreamEndCapture", self.stream, ctypes.byref(self.graph))
        self.runnable = made_by("cuGraphInstantiateWithFlags", self.graph, 0)

    def launch(self):
        cuda("cuGraphLaunch", self.runnable, self.stream)

    def destroy(self):
        """NCCL frees a communicator only after its graphs."""
        cuda("cuGraphExecDestroy", self.runnable)
        cuda("cuGraphDestroy", self.graph)
