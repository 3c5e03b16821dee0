"""What PyCUDA or cuda-python does for a program, on the stand-in or on a real GPU."""

import ctypes
import re
from ctypes import byref, c_size_t, c_void_p
from pathlib import Path

import numpy as np

NON_BLOCKING = 1
CAPTURE_GLOBALLY = 0


def standin_count(name):
    """One of the stand-in's counters, or None on a real GPU."""
    read = getattr(ctypes.CDLL("libcuda.so.1"), "standin_read_counts", None)
    if read is None:
        return None
    header = (Path(__file__).parents[2] / "standin/standin.h").read_text()
    fields = [(each, ctypes.c_longlong) for each in re.findall(r"^ +X\((\w+)\)", header, re.M)]
    read.restype = type("Counts", (ctypes.Structure,), {"_fields_": fields})
    return getattr(read(), name)


class Driver:
    def __init__(self, own_context=False):
        self.library = ctypes.CDLL("libcuda.so.1")
        self.clean_ups = []
        self.call("cuInit", 0)
        self.own_context = own_context and self.create("cuCtxCreate_v2", 0, 0)
        if not own_context:
            self.call("cuCtxPushCurrent_v2", c_void_p(self.create("cuDevicePrimaryCtxRetain", 0)))

    def call(self, name, *arguments):
        assert getattr(self.library, name)(*arguments) == 0, name

    def create(self, name, *arguments, destroy=None):
        handle = c_void_p()
        self.call(name, byref(handle), *arguments)
        if destroy:
            self.clean_ups.append((destroy, handle))
        return handle.value

    def close(self):
        self.call("cuCtxSynchronize")
        for name, handle in reversed(self.clean_ups):
            self.call(name, handle)
        if self.own_context:
            return self.call("cuCtxDetach", c_void_p(self.own_context))
        self.call("cuCtxPopCurrent_v2", byref(c_void_p()))
        self.call("cuDevicePrimaryCtxRelease_v2", 0)

    def stream(self):
        return self.create("cuStreamCreate", NON_BLOCKING, destroy="cuStreamDestroy_v2")

    def allocate(self, size):
        return self.create("cuMemAlloc_v2", c_size_t(size), destroy="cuMemFree_v2")

    def write(self, address, array, stream=0):
        """Only queues the copy."""
        arguments = [c_void_p(address), c_void_p(array.ctypes.data), c_size_t(array.nbytes)]
        self.call("cuMemcpyHtoDAsync_v2", *arguments, c_void_p(stream))

    def upload(self, array, stream=0):
        address = self.allocate(array.nbytes)
        self.write(address, array, stream)
        return address

    def queue_read(self, address, shape, dtype=np.float32, stream=0):
        array = np.empty(shape, dtype)
        arguments = [c_void_p(array.ctypes.data), c_void_p(address), c_size_t(array.nbytes)]
        self.call("cuMemcpyDtoHAsync_v2", *arguments, c_void_p(stream))
        return array

    def read(self, address, shape, dtype=np.float32, stream=0):
        array = self.queue_read(address, shape, dtype, stream)
        self.wait(stream)
        return array

    def wait(self, stream):
        self.call("cuStreamSynchronize", c_void_p(stream))

    def capture(self, stream, work):
        """Returns a function that launches the captured work."""
        self.call("cuStreamBeginCapture_v2", c_void_p(stream), CAPTURE_GLOBALLY)
        graph = c_void_p()
        try:
            work()
        finally:
            self.call("cuStreamEndCapture", c_void_p(stream), byref(graph))
            self.clean_ups.append(("cuGraphDestroy", graph))
        ready = self.create(
            "cuGraphInstantiateWithFlags", graph, c_size_t(0), destroy="cuGraphExecDestroy"
        )
        return lambda: self.call("cuGraphLaunch", c_void_p(ready), c_void_p(stream))
