"""The usual run, of NumPy arrays in and out, with as little Python around it as can be.

It keeps a thimble_call from run to run, and writes into that only what has changed.
"""

from __future__ import annotations

import ctypes
import math
import struct
from ctypes import addressof, byref, sizeof
from typing import Any, Sequence

import numpy as np
from numpy import empty, ndarray

from . import _abi
from ._interrupts import Stop
from ._library import call, runtime, to_exception
from ._ports import Port, Shape
from ._runtime import RawContext
from ._views import to_array

_SHAPES = [struct.Struct(f"i{rank}q") for rank in range(_abi.MAX_RANK + 1)]
_PLAIN_VALUES = (ndarray, np.generic, list, tuple, int, float)
# Four times as fast as `array.ctypes`, but only for an array that is writable.
_start_of: Any = (ctypes.c_char * 0).from_buffer


class _Slot:
    """Where a port is in the table of tensors."""

    __slots__ = ("data_word", "dtype", "port", "shape", "shape_byte")

    def __init__(self, port: Port, index: int) -> None:
        start = index * sizeof(_abi.Tensor)
        self.port = port
        self.dtype = np.dtype(port.dtype)
        self.shape: Any = None  # of an input that is left out, too
        self.shape_byte = start + _abi.Tensor.shape.offset
        self.data_word = (start + _abi.Tensor.data.offset) // sizeof(ctypes.c_void_p)


def suits_numpy(ports: Sequence[Port]) -> bool:
    return all(port.dtype != "bfloat16" for port in ports)


class ArrayCall:
    def __init__(self, context: RawContext) -> None:
        engine = context.engine
        ports = (*engine.inputs, *engine.optional_inputs, *engine.outputs)
        count = len(ports) - len(engine.outputs)
        slots = [_Slot(port, index) for index, port in enumerate(ports)]
        self._inputs, self._outputs = slots[:count], slots[count:]
        self._required = frozenset(slots[: len(engine.inputs)])
        self._table = (_abi.Tensor * len(ports))()
        for tensor, port in zip(self._table, ports):
            tensor.type, tensor.shape.rank = _abi.TYPES[port.dtype], _abi.UNKNOWN
        self._words = memoryview(self._table).cast("B").cast("P")
        self._call = _abi.Call(self._table, ctypes.pointer(self._table[count]))
        self._error = _abi.Error()
        self._arguments = (context.handle, byref(self._call), byref(self._error))
        # Without declared parameters, since checking them takes longer than a small model's run.
        self._function = runtime()["thimble_context_call"]
        self._watch = context.watch
        self._is_prepared = False
        self._has_states = bool(engine.states)  # whose length may be in an output's shape

    def run(
        self, inputs: Sequence[Any], offered: Sequence[Any] | None, stop: Stop | None
    ) -> list[ndarray] | None:
        """None if this is not the usual run, or is a wrong one. Nothing has happened then.

        `inputs` has the optional ones too. An array in `offered` is used if its shape is right.
        """
        words = self._words
        copies = []
        for array, slot in zip(inputs, self._inputs):
            if type(array) is ndarray and array.dtype == slot.dtype and array.flags.carray:
                words[slot.data_word] = addressof(_start_of(array))
            elif array is None and slot not in self._required:
                if slot.shape is not None:
                    self._set_shape(slot, None)
                continue
            else:
                array = _as_array(array, slot)
                if array is None:
                    return None
                copies.append(array)
                words[slot.data_word] = array.ctypes.data
            if array.shape != slot.shape and not self._set_shape(slot, array.shape):
                return None
        if not self._is_prepared and not self._prepare():
            return None

        outputs: list[ndarray] = []
        try:
            for slot in self._outputs:
                array = offered[len(outputs)] if offered else None
                if array is None or array.shape != slot.shape:
                    array = empty(slot.shape, slot.dtype)
                words[slot.data_word] = addressof(_start_of(array))
                outputs.append(array)
        except MemoryError:
            return None

        handle, call_pointer, error_pointer = self._arguments
        watch = self._watch
        status = self._function(handle, call_pointer, watch.poll_for(stop), error_pointer)
        if status or watch.raised:
            self._is_prepared = False
            watch.pass_on()
            raise to_exception(status, self._error)
        return self._cut(outputs) if self._call.has_new_shapes else outputs

    def _set_shape(self, slot: _Slot, shape: Shape | None) -> bool:
        self._is_prepared = False
        slot.shape = (_abi.UNKNOWN,)  # no array's, in case a signal comes between
        if shape is None:
            _SHAPES[0].pack_into(self._table, slot.shape_byte, _abi.UNKNOWN)
        elif len(shape) <= _abi.MAX_RANK:
            _SHAPES[len(shape)].pack_into(self._table, slot.shape_byte, len(shape), *shape)
        else:
            return False
        slot.shape = shape
        return True

    def _read_shape(self, slot: _Slot) -> Shape:
        """Its rank may vary from run to run, and is at most the port's."""
        rank, *dims = _SHAPES[len(slot.port.dim_names)].unpack_from(self._table, slot.shape_byte)
        return tuple(dims[:rank])

    def _prepare(self) -> bool:
        """Whether every output has a bound."""
        call(runtime().thimble_context_prepare_call, self._arguments[0], self._call)
        for slot in self._outputs:
            slot.shape = self._read_shape(slot)
            if _abi.UNKNOWN in slot.shape:
                return False
        self._is_prepared = not self._has_states
        return True

    def _cut(self, outputs: list[ndarray]) -> list[ndarray]:
        """An output whose size depends on the data fills only the start of its array."""
        self._is_prepared = False
        for index, slot in enumerate(self._outputs):
            shape = self._read_shape(slot)
            if shape != slot.shape:
                outputs[index] = outputs[index].ravel()[: math.prod(shape)].reshape(shape).copy()
        return outputs


def _as_array(value: Any, slot: _Slot) -> ndarray | None:
    if not isinstance(value, _PLAIN_VALUES):
        return None
    array = to_array(value, slot.port.dtype, f'input "{slot.port.name}"')
    return array if array.dtype == slot.dtype else None
