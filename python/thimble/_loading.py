"""From a model to an engine file, or to a loaded engine."""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING, Any, Mapping, Union

import numpy as np

from ._build_options import BuildOptions, given_options
from ._build_process import build_in_child, can_start_python
from ._builder import EngineFile, Request, build_here
from ._engine import Engine
from ._errors import ArgumentError, EngineError
from ._library import FilePath, Log, log_to_logging, with_notices
from ._ports import Port
from ._runtime import Bytes, OpenFile
from ._sharing import Arena, DeviceAllocator, Pool
from ._views import to_array

if TYPE_CHECKING:
    from typing_extensions import Unpack

Model = Union[FilePath, Bytes, Any]
"""A path, bytes, or an onnx.ModelProto."""

_ENGINE_MAGIC = b"THIMBLE"
_LOADING_OPTIONS = ("device", "threads", "plugins")
# These say how to build and not what, so an engine file does not contradict them.
_PROCESS_OPTIONS = ("cache", "progress", "isolate")


def load(
    model: Model,
    *,
    pool: Pool | None = None,
    arena: Arena | None = None,
    allocator: DeviceAllocator | None = None,
    exclusive_gpu: bool = False,
    **options: Unpack[BuildOptions],
) -> Engine:
    """Loads an engine file, or the engine for an ONNX model, which is built if it is not cached."""
    source = to_source(model)
    given = given_options(options)
    loading = {name: given[name] for name in _LOADING_OPTIONS if name in given}
    loading.update(pool=pool, arena=arena, allocator=allocator, exclusive_gpu=exclusive_gpu)
    if is_engine(source):
        unused = sorted(given.keys() - {*_LOADING_OPTIONS, *_PROCESS_OPTIONS})
        if unused:
            raise ArgumentError(
                f"an engine is built already, so {', '.join(unused)} cannot apply; give the model"
            )
        return Engine(source, **loading)
    return load_model(source, given, **loading)


def load_model(
    source: str | bytes, options: Mapping[str, Any], finds_here: bool = False, **loading: Any
) -> Engine:
    """With `finds_here`, this process reads the model, and another starts only to build."""

    def load_entry(given: Mapping[str, Any]) -> Engine:
        finding = {**given, "only_finds": True, "isolate": False}
        file = run_build(source, finding, None) if finds_here and is_isolated(given) else None
        file = file or run_build(source, given, None)
        assert file
        with contextlib.closing(file):
            return Engine(OpenFile(file.fileno()), **loading)  # type: ignore[arg-type]

    with contextlib.suppress(EngineError):
        return load_entry({**options, "trusts_cache": True})
    return load_entry(options)


def build(model: Model, path: FilePath, **options: Unpack[BuildOptions]) -> None:
    """Compiles an ONNX model to an engine file. On failure, what was at `path` is left alone."""
    run_build(to_source(model), given_options(options), os.fsdecode(path))


def to_source(model: Model) -> str | bytes:
    if isinstance(model, (str, os.PathLike)):
        return os.fsdecode(model)
    if isinstance(model, (bytes, bytearray, memoryview)):
        return bytes(model)
    if hasattr(model, "SerializeToString"):
        return model.SerializeToString()
    raise ArgumentError(f"a model is a path, bytes or a ModelProto, not a {type(model).__name__}")


def is_engine(source: str | bytes) -> bool:
    if isinstance(source, bytes):
        return source.startswith(_ENGINE_MAGIC)
    if not os.path.isfile(source) or not os.access(source, os.R_OK):
        return False  # the builder says what is wrong
    with open(source, "rb") as file:
        return file.read(len(_ENGINE_MAGIC)) == _ENGINE_MAGIC


class _Caller:
    def __init__(self, options: Mapping[str, Any], log: Log) -> None:
        self._progress = options.get("progress")
        self._samples = options.get("samples", ())
        self._log = log

    def log(self, level: int, message: str) -> None:
        self._log(level, message)

    def report(self, stage: str, done: int, total: int) -> bool:
        answer = self._progress(stage, done, total) if self._progress else None
        return answer is not False and answer is not np.False_

    def read_sample(self, sample: int, port: Port) -> np.ndarray:
        inputs = self._samples[sample]
        if not isinstance(inputs, Mapping) or port.name not in inputs:
            raise ArgumentError(f'sample {sample} must be a dict that has input "{port.name}"')
        return to_array(inputs[port.name], port.dtype, f'"{port.name}" of sample {sample}')


def is_isolated(options: Mapping[str, Any]) -> bool:
    # Windows cannot hand an open file to another process in the same way.
    return options.get("isolate", can_start_python()) and os.name == "posix"


def run_build(
    source: str | bytes, options: Mapping[str, Any], output: str | None
) -> EngineFile | None:
    if "samples" in options and len(options["samples"]) == 0:
        raise ArgumentError("`samples` is empty; leave it out to build without calibration")
    sent = {name: value for name, value in options.items() if name not in ("progress", "samples")}
    request = Request(source, sent, len(options.get("samples", ())), output)
    if is_isolated(options):  # each child would give its notices afresh
        return build_in_child(request, _Caller(options, with_notices(log_to_logging)))
    return build_here(request, _Caller(options, log_to_logging))
