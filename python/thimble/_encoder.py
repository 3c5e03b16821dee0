"""The half of an encoder-decoder model that runs once for a prompt."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

import numpy as np

from . import _abi
from ._builder import Builder
from ._engine import Engine
from ._export import Export
from ._library import log_to_logging
from ._loading import load
from ._memory import Memory
from ._ports import Port, ShapeRange, numpy_dtype
from ._runtime import make_usage

_TYPICAL_LENGTH = 64
# These name things in the decoder.
_DECODER_OPTIONS = ("shapes", "profiles", "pins", "io_types", "keep_fp32", "outputs", "piece")


def _declared_inputs(model: Path, options: Mapping[str, Any]) -> tuple[Port, ...]:
    return Builder(str(model), {"plugins": options.get("plugins") or ()}, log_to_logging).inputs()


def _range_up_to(port: Port, largest: tuple[int, ...]) -> ShapeRange:
    def shape(limit: int) -> tuple[int, ...]:
        sizes = zip(port.shape or (), largest)
        return tuple(min(most, limit) if size < 0 else size for size, most in sizes)

    return ShapeRange(shape(1), shape(_TYPICAL_LENGTH), largest)


def _input_range(port: Port, context: int) -> ShapeRange:
    largest = [size if size >= 0 else context for size in port.shape or ()]
    return _range_up_to(port, (1, *largest[1:]))


def _output_ranges(engine: Engine) -> dict[str, ShapeRange]:
    _memory, largest = engine._open().predict(make_usage())
    return {port.name: _range_up_to(port, shape) for port, shape in zip(engine.outputs, largest)}


def _memory_without_outputs(engine: Engine, counts_inputs: bool) -> Memory:
    usage = make_usage(
        buffers=_abi.HOST if engine.device == "cpu" else _abi.DEVICE, threads=engine._threads
    )
    if counts_inputs:
        usage.input_owner, usage.input_location = _abi.INPUT_OWNER_DEFAULT, _abi.HOST
    return engine._open().predict(usage)[0]


def _to_present(name: str) -> str:
    return name.replace("past_key_values", "present")


def _run_once(engine: Engine, inputs: Mapping[str, Any]) -> Mapping[str, Any]:
    """On the CPU, where they cost little to get back, it then frees its activations."""
    if engine.device != "cpu":
        return engine.run(inputs, location="device")
    results = engine.run(inputs)
    engine.context.trim()
    return results


class Encoder:
    """Two engines: the encoder, and the part of the decoder that makes the cross-attention cache.

    The decoder takes their results as ordinary inputs, which stay where they were computed.
    """

    def __init__(self, export: Export, context: int, options: Mapping[str, Any]) -> None:
        assert export.encoder
        shared: Any = {k: v for k, v in options.items() if k not in _DECODER_OPTIONS}
        ports = _declared_inputs(export.encoder, options)
        ranges = {port.name: _input_range(port, context) for port in ports}
        encoder = load(export.encoder, profiles=[ranges], **shared)
        self.takes_tokens = "input_ids" in ranges
        given = {"encoder_hidden_states": _output_ranges(encoder)[encoder.outputs[0].name]}
        if "attention_mask" in ranges:
            given["encoder_attention_mask"] = ranges["attention_mask"]

        wanted = [port.name for port in _declared_inputs(export.decoder, options)]
        self._caches = {name: _to_present(name) for name in wanted if ".encoder." in name}
        halved = list(self._caches) if encoder.precision == "fp16" else []
        ports = _declared_inputs(export.first_decoder, options)
        # No output that is kept depends on these. Zero also chooses a merged model's first branch.
        unused = {
            port.name: np.zeros(np.abs(port.shape or ()).astype(int), numpy_dtype(port.dtype))
            for port in ports
            if port.name not in given
        }
        projections = load(
            export.first_decoder,
            outputs=list(self._caches.values()),
            pins=unused,
            profiles=[{port.name: given[port.name] for port in ports if port.name in given}],
            io_types={self._caches[name]: "float16" for name in halved},
            **shared,
        )
        self.engines = (encoder, projections)
        results = _output_ranges(projections)
        given.update({past: results[present] for past, present in self._caches.items()})
        profile = {name: given[name] for name in wanted if name in given}
        self.decoder_options = {
            "profiles": [{**profile, **chosen} for chosen in options.get("profiles") or [{}]],
            "io_types": {**dict.fromkeys(halved, "float16"), **(options.get("io_types") or {})},
        }

    def memory(self, decoder: Engine) -> list[Memory]:
        """What one engine hands on is counted once, as an input of the last that reads it."""
        encoder, projections = self.engines
        is_last = all(port.name != "encoder_hidden_states" for port in decoder.inputs)
        return [
            _memory_without_outputs(encoder, True),
            _memory_without_outputs(projections, is_last),
        ]

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Gives the decoder's inputs, and perhaps more."""
        encoder, projections = self.engines
        inputs = dict(inputs)
        if self.takes_tokens and "attention_mask" in encoder.profiles[0]:
            inputs.setdefault("attention_mask", [[1] * len(inputs["input_ids"][0])])
        given = {
            "encoder_hidden_states": _run_once(encoder, inputs)[encoder.outputs[0].name],
            "encoder_attention_mask": inputs.get("attention_mask"),
        }
        results = _run_once(projections, {k.name: given[k.name] for k in projections.inputs})
        return {**given, **{past: results[present] for past, present in self._caches.items()}}
