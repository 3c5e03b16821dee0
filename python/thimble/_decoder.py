"""Runs an engine that was built to generate, with as little work for each token as can be."""

from __future__ import annotations

import dataclasses
import math
import numbers
import random
from typing import Any, Mapping, Sequence

import numpy as np

from ._cuda import DEFAULT_STREAM, Gpu
from ._device_array import DeviceArray
from ._engine import Engine
from ._errors import ArgumentError
from ._library import to_int
from ._ports import in_input_order
from ._runtime import RawContext
from ._views import Place, View, view_array, view_input, view_output

_DRAW = 3  # THIMBLE_SAMPLING_DRAW


@dataclasses.dataclass(frozen=True)
class Sampling:
    """The engine's input of that name, and the source of its draws."""

    rows: np.ndarray
    draws: random.Random

    @classmethod
    def of(cls, temperature: Any, top_k: Any, top_p: Any, seed: Any) -> Sampling:
        is_greedy = temperature == 0 or (temperature is None and top_k is None and top_p is None)
        temperature = 1.0 if temperature is None else temperature
        top_p = 1.0 if top_p is None else top_p
        if not isinstance(temperature, numbers.Real) or not 0 <= float(temperature) < math.inf:
            raise ArgumentError(f"temperature must be a number from 0 up, but is {temperature!r}")
        if not isinstance(top_p, numbers.Real) or not 0 < float(top_p) <= 1:
            raise ArgumentError(f"top_p must be above 0 and at most 1, but is {top_p!r}")
        if seed is not None and not isinstance(seed, numbers.Integral):
            raise ArgumentError(f"seed must be a whole number, but is {seed!r}")
        row = [temperature, to_int(0 if top_k is None else top_k, "top_k"), top_p, 0]
        rows = np.array([row], np.float32)[: 0 if is_greedy else 1]
        return cls(rows, random.Random(None if seed is None else int(seed)))


class Decoder:
    def __init__(self, engine: Engine) -> None:
        raw = engine._open()
        inputs = [port.name for port in raw.inputs]
        outputs = [port.name for port in raw.outputs]
        if "sampling" not in inputs or "next_token" not in outputs:
            raise ArgumentError("the engine was not built with `generate`")
        takes_ids = ["int" in port.dtype and len(port.dim_names) == 2 for port in raw.inputs]
        if "input_ids" not in inputs and not any(takes_ids):
            raise ArgumentError("the model takes no token ids")
        self._ids_index = (
            inputs.index("input_ids") if "input_ids" in inputs else takes_ids.index(True)
        )
        self._sampling_index = inputs.index("sampling")
        ids = raw.inputs[self._ids_index]
        self._ports = raw.inputs
        self.other_inputs = [port for port in raw.inputs if port.name not in (ids.name, "sampling")]
        self.piece = raw.profiles[-1][ids.name].max[1]
        self.can_rewind = all(state.is_appended for state in raw.states)
        self.context = RawContext(raw, threads=engine._threads, arena=engine._arena)

        self._place = Place(None if raw.gpu is None else Gpu(raw.gpu), DEFAULT_STREAM)
        self._ids = np.zeros(self.piece, ids.dtype)
        self._count = 0  # of the ids, as the context knows it
        self._sampling = Sampling.of(None, None, None, None)
        self._held: list[View] = []
        self._token = np.zeros((1, 1), np.int64)
        self._bind_output(outputs.index("next_token"), self._token)
        logits = raw.outputs[outputs.index("logits")]
        self._logits: Any = np.zeros(logits.shape or (), logits.dtype)
        if raw.gpu is not None:
            self._logits = DeviceArray.from_numpy(self._logits, gpu=raw.gpu)
        self._bind_output(outputs.index("logits"), self._logits)

    def begin(self, sampling: Sampling, inputs: Mapping[str, Any]) -> None:
        """Sets what stays the same until the next call."""
        values = in_input_order(inputs, self.other_inputs)
        views = [view_input(*pair, self._place) for pair in zip(values, self.other_inputs)]
        self._held, self._sampling = views, sampling
        for port, view in zip(self.other_inputs, views):
            self.context.set_input(self._ports.index(port), view)
        self.context.set_input(self._sampling_index, view_array(sampling.rows))

    def forget_inputs(self) -> None:
        self._held = []

    def read(self, ids: Sequence[int]) -> None:
        """Adds at most a piece to the cache."""
        count = len(ids)
        if count != self._count:
            self.context.set_input(self._ids_index, view_array(self._ids[None, :count]))
            self._count = count
        self._ids[:count] = ids
        self.context.run(None)

    def pick_after(self, ids: Sequence[int]) -> int:
        if len(self._sampling.rows):
            self._sampling.rows[0, _DRAW] = self._sampling.draws.random()
        self.read(ids)
        return self._token.item()

    def logits(self) -> np.ndarray:
        on_device = isinstance(self._logits, DeviceArray)
        return (self._logits.numpy() if on_device else self._logits).flatten()

    def _bind_output(self, index: int, array: Any) -> None:
        view = view_output(array, self.context.engine.outputs[index], self._place)
        self.context.set_output(index, view.address, array.nbytes, view.location)
