"""Arrays in device memory that Thimble allocates."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable

import numpy as np

from . import _dlpack
from ._cuda import DEFAULT_STREAM, Gpu
from ._library import Handle, to_int
from ._ports import Shape, byte_count, numpy_dtype, type_code

_NO_SYNCHRONIZATION = -1  # DLPack's stream for a consumer that orders the work itself
_UNKNOWN_STREAM = 0
_GROWTH = 2


class Block:
    """Device memory, and what is known about the work that uses it."""

    def __init__(self, gpu: Gpu, size: int, borrowed: int | None = None) -> None:
        self.gpu = gpu
        self.size = size
        self._memory = gpu.allocate(size) if borrowed is None else None
        self.address = (self._memory.address if self._memory else borrowed) or 0
        self.writer: int | None = None  # the stream of a write that may not have finished
        self.check_run: Callable[[], None] | None = None  # raises the failure of that write
        self.streams: set[int] = set()  # all that it was handed to

    @functools.cached_property
    def written(self) -> Handle:
        return self.gpu.create_event()

    def mark_written(self, stream: int, check_run: Callable[[], None]) -> None:
        self.gpu.record(self.written, stream)
        self.writer = stream
        self.check_run = check_run

    def wait_for_writer(self) -> None:
        if self.writer is not None and self.check_run:
            self.gpu.wait_for_event(self.written)
            self.check_run()


class Recycler:
    """Keeps one spare block for an output, because freeing device memory waits for the GPU."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._spare: dict[str, Block] = {}  # a dict, as its operations are atomic

    def new_array(self, dtype: str, shape: Shape, stream: int) -> DeviceArray:
        size = byte_count(dtype, shape)
        block = self._spare.pop("block", None)
        # An output that grows from run to run, as a key-value cache does, is given room to.
        room = size + size // _GROWTH
        # Only work on the same stream is sure to finish before the next write starts.
        if block is None or not size <= block.size <= room or block.streams != {stream}:
            is_growing = block is not None and block.size < size
            block = None  # frees it before the next is allocated
            block = Block(self._gpu, room if is_growing else size)
        block.streams = {stream}
        block.writer = None
        array = DeviceArray(block, dtype, shape)
        weakref.finalize(array, Recycler._take_back, weakref.ref(self), block)
        return array

    @staticmethod
    def _take_back(reference: weakref.ref[Recycler], block: Block) -> None:
        recycler = reference()
        if recycler:
            recycler._spare["block"] = block


class DeviceArray:
    """A dense array on a GPU, from a run or from `from_numpy`.

    `torch.from_dlpack` and `cupy.from_dlpack` take it without a copy.
    """

    dtype: str
    shape: Shape

    def __init__(self, block: Block, dtype: str, shape: Shape, whole: object = None) -> None:
        self._block = block
        self._whole = whole  # keeps the block from being recycled
        self.dtype = dtype
        self.shape = shape

    @classmethod
    def from_numpy(cls, array: np.ndarray, *, gpu: int = 0) -> DeviceArray:
        """Copies an array to a GPU."""
        array = np.asarray(array)
        type_code(array.dtype.name, "the array")
        dense = np.require(array, numpy_dtype(array.dtype.name), "C")
        block = Block(Gpu(to_int(gpu, "gpu")), dense.nbytes)
        block.gpu.upload(block.address, dense)
        return cls(block, dense.dtype.name, dense.shape)

    def numpy(self) -> np.ndarray:
        """Waits for the run that writes the array, raises its error if any, and copies it."""
        array = np.empty(self.shape, numpy_dtype(self.dtype))
        self._block.wait_for_writer()
        self._block.gpu.download(array, self._block.address)
        return array

    def _start(self, shape: Shape) -> DeviceArray:
        return DeviceArray(self._block, self.dtype, shape, whole=self)

    @property
    def gpu(self) -> int:
        return self._block.gpu.ordinal

    @property
    def nbytes(self) -> int:
        return byte_count(self.dtype, self.shape)

    def __repr__(self) -> str:
        return f"DeviceArray({self.dtype}{list(self.shape)} on cuda:{self.gpu})"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        raise TypeError("a DeviceArray is on the GPU; its numpy() makes a copy on the host")

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA, self.gpu

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Makes the consumer's stream wait for the run. The host does not wait."""
        if copy or (dl_device is not None and tuple(dl_device) != self.__dlpack_device__()):
            raise BufferError("a DeviceArray is only lent, in place; its numpy() makes a copy")
        return _dlpack.export(self._lend(stream or DEFAULT_STREAM), self.gpu, owner=self)

    def _lend(self, stream: int) -> _dlpack.Layout:
        block = self._block
        if stream != _NO_SYNCHRONIZATION and block.writer not in (None, stream):
            block.gpu.make_wait(stream, block.written)
        block.streams.add(stream)
        return _dlpack.Layout(block.address, self.dtype, self.shape, None)

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        """For consumers without DLPack. It waits for the run, since some ignore streams."""
        block = self._block
        block.wait_for_writer()
        block.streams.add(_UNKNOWN_STREAM)
        return {
            "version": 3,
            "data": (block.address if self.nbytes else 0, False),
            "typestr": numpy_dtype(self.dtype).str,
            "shape": self.shape,
        }
