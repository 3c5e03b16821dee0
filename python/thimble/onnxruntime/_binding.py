"""Inputs and outputs that are bound to a session ahead of its runs."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Sequence

import numpy as np

from .. import _abi
from .._errors import ArgumentError, ShapeError, no_such, wrong_kind
from .._runner import Wish
from .._views import DEVICE_ALIGNMENT, to_array
from ._errors import translating
from ._settings import RunOptions
from ._values import (
    Data,
    DeviceArray,
    OrtValue,
    address_of,
    borrow,
    copy_into,
    gpu_of,
    on_host,
    to_gpu,
)

if TYPE_CHECKING:
    from ._session import InferenceSession


class _Output(NamedTuple):
    gpu: int | None
    data: Data | None
    """What the next run overwrites. Unless it is the caller's, only if the shape stays."""
    is_callers: bool


def _data_of(value: OrtValue) -> Data:
    if not isinstance(value, OrtValue):
        raise wrong_kind("ortvalue", "an OrtValue", value)
    return value._data


class IOBinding:
    """Values on the session's GPU are read and written in place."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Data] = {}
        self._outputs: dict[str, _Output] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self._bind_input(name, arr_on_cpu)

    @translating
    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        gpu = to_gpu(device_type, device_id)
        self._bind_input(name, borrow(gpu, element_type, shape, buffer_ptr))

    @translating
    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, _data_of(ortvalue))

    @translating
    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, a run makes the value."""
        gpu = to_gpu(device_type, device_id)
        if buffer_ptr is None:
            self._bind_output(name, _Output(gpu, None, False))
        elif element_type is None or shape is None:
            raise ArgumentError("`buffer_ptr` needs `element_type` and `shape`")
        else:
            self._bind_output(
                name, _Output(gpu, borrow(gpu, element_type, shape, buffer_ptr), True)
            )

    @translating
    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        data = _data_of(ortvalue)
        self._bind_output(name, _Output(gpu_of(data), data, True))

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [OrtValue(data) for data in self._results()]

    get_outputs_as_ortvaluevector = get_outputs

    def copy_outputs_to_cpu(self) -> list[np.ndarray]:
        return [
            data.numpy() if isinstance(data, DeviceArray) else data.copy()
            for data in self._results()
        ]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._outputs.clear()

    def synchronize_inputs(self) -> None:
        """A run waits for the default stream in any case."""

    def synchronize_outputs(self) -> None:
        """A run is complete when it returns."""

    @translating
    def _bind_input(self, name: str, data: Any) -> None:
        ports = self._session._input_ports
        if name not in ports:
            raise no_such("input", name, ports)
        if not isinstance(data, (np.ndarray, DeviceArray)):
            data = to_array(data, ports[name].dtype, f'"{name}"')
        # ONNX Runtime uploads it now, so a program may change or free it before the run.
        is_uploaded = isinstance(data, np.ndarray) and self._session._engines.gpu is not None
        self._inputs[name] = np.array(data, order="C") if is_uploaded else data

    def _bind_output(self, name: str, output: _Output) -> None:
        if name not in self._session._output_places:
            raise no_such("output", name, self._session._output_places)
        self._outputs[name] = output

    @translating
    def _results(self) -> list[Data]:
        results = [output.data for output in self._outputs.values() if output.data is not None]
        if len(results) < len(self._outputs):
            raise ArgumentError("an output has no value until run_with_iobinding has run")
        return results

    def _run(self, options: RunOptions | None) -> None:
        if not self._outputs:
            raise ArgumentError("no output is bound")
        engines, places = self._session._engines, self._session._output_places
        results = engines.run(self._inputs, options, self._wishes(engines.gpu))
        for name, output in self._outputs.items():
            result = results[places[name]]
            if output.is_callers and output.data is not None:
                _deliver(name, result, output.data)
            else:
                self._outputs[name] = _Output(output.gpu, _moved(result, output.gpu), False)

    def _wishes(self, gpu: int | None) -> list[Wish]:
        """A buffer that the engine cannot write is left out, and is copied to afterwards."""
        session = self._session
        # What nobody asks for need not come back from the GPU.
        wishes = [Wish(_abi.HOST if gpu is None else _abi.DEVICE)] * len(session._output_places)
        taken = None
        for name, (wanted_gpu, data, _is_callers) in self._outputs.items():
            place = session._output_places[name]
            is_on_gpu = wanted_gpu is not None and wanted_gpu == gpu
            if data is not None:
                # A state is often bound as both an input and an output.
                taken = taken or set(map(address_of, self._inputs.values()))
                dtype = session._outputs[place].dtype
                if address_of(data) in taken or not _is_writable(data, dtype, gpu):
                    data = None
            wishes[place] = Wish(_abi.DEVICE if is_on_gpu else _abi.HOST, data)
        return wishes


def _is_writable(data: Data, dtype: str, gpu: int | None) -> bool:
    if isinstance(data, DeviceArray):
        return (data.dtype, data.gpu, address_of(data) % DEVICE_ALIGNMENT) == (dtype, gpu, 0)
    return data.dtype == dtype and data.flags.carray


def _deliver(name: str, result: Data, target: Data) -> None:
    if result is target:
        return
    if result.shape != target.shape:
        raise ShapeError(
            f'output "{name}" has shape {result.shape}, but is bound to a value of {target.shape}'
        )
    copy_into(target, result)


def _moved(data: Data, gpu: int | None) -> Data:
    if gpu_of(data) == gpu:
        return data
    return on_host(data) if gpu is None else DeviceArray.from_numpy(on_host(data), gpu=gpu)
