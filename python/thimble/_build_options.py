"""The options of a build, and how the C library's settings spell them."""

from __future__ import annotations

import dataclasses
import os
from typing import Any, Callable, Collection, Iterator, Mapping, Sequence, Sized, TypedDict

import numpy as np

from . import _abi
from ._errors import ArgumentError, look_up, no_such, wrong_kind
from ._library import FilePath, from_path, to_int, to_text
from ._memory import Size, size_as_text
from ._ports import Port
from ._settings import Setting

_YUV_CHANNELS = 3


@dataclasses.dataclass(frozen=True)
class InputFormat:
    """Makes an engine take a camera's bytes. The model's channel c gets (level - mean) * scale."""

    layout: str
    """"nhwc", or "nv12" or "i420" for N x 3H/2 x W."""
    mean: float | Sequence[float] = 0.0
    scale: float | Sequence[float] = 1.0
    swap_red_and_blue: bool = False
    color_space: str = "bt601"
    """Of NV12 and I420: "bt601", "bt709", or either with "_full"."""


class BuildOptions(TypedDict, total=False):
    """The keywords of `load` and `build`. docs/python.md describes them. None means the default."""

    device: str | None
    arch: str | Sequence[str] | None
    cuda_version: str | None
    precision: str | None
    keep_fp32: str | Sequence[str] | None
    samples: Sequence[Mapping[str, Any]] | None
    calibration_method: str | None
    calibration_cache: FilePath | None
    weights_int8: bool | None
    weights_int4: bool | None
    shapes: Mapping[str, Sequence[int]] | None
    profiles: Sequence[Mapping[str, Sequence[Sequence[int]]]] | None
    bounds: Mapping[str, int] | None
    pins: Mapping[str, Any] | None
    input_formats: Mapping[str, InputFormat] | None
    io_types: Mapping[str, Any] | None
    outputs: str | Sequence[str] | None
    state: bool | Mapping[str, str] | None
    context: int | None
    generate: bool | None
    piece: int | None
    budget: Size | None
    scratch_limit: Size | None
    no_streaming: bool | None
    threads: int | None
    tune: bool | None
    timing_cache: FilePath | None
    portable: bool | None
    plugins: FilePath | Sequence[FilePath] | None
    cache: FilePath | bool | None
    progress: Callable[[str, int, int], bool | None] | None
    isolate: bool | None


_SWITCHES = ("generate", "no_streaming", "tune", "portable", "weights_int8", "weights_int4")
_PATHS = ("timing_cache", "calibration_cache")

_DICTS = ("shapes", "bounds", "pins", "input_formats", "io_types")

# The types that options may have, and a description. Other options are checked as they are parsed.
_KINDS: dict[tuple[str, ...], tuple[Any, str]] = {
    (*_SWITCHES, "isolate"): ((int, np.bool_), "True or False"),
    _PATHS: ((str, os.PathLike), "a path"),
    _DICTS: (Mapping, "a dict by name"),
    ("state",): ((bool, Mapping), "True, or a dict of outputs by input"),
    ("arch", "keep_fp32", "outputs"): ((str, Collection), "a name or a list of names"),
    ("profiles",): (Sequence, "a list of dicts, each {input: (min, opt, max)}"),
    ("samples",): (Sized, "a list of dicts, each {input: array}"),
    ("plugins",): ((str, os.PathLike, Sequence), "a path or a list of paths"),
    ("cache",): ((bool, str, os.PathLike), "a folder or False"),
    ("progress",): (Callable, "a function"),
}


def given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, once their names and kinds have been checked."""
    for name in options:
        if name not in BuildOptions.__annotations__:
            raise no_such("build option", name, BuildOptions.__annotations__)
    given = {name: value for name, value in options.items() if value is not None}
    for names, (types, description) in _KINDS.items():
        for name in given.keys() & names:
            is_misplaced_dict = isinstance(given[name], Mapping) and name not in (*_DICTS, "state")
            if is_misplaced_dict or not isinstance(given[name], types):
                raise wrong_kind(name, description, given[name])
    # Not every mapping can be sent to the builder's process.
    given.update({name: dict(given[name]) for name in given if isinstance(given[name], Mapping)})
    return given


def to_settings(options: Mapping[str, Any]) -> Iterator[Setting]:
    """Leaves out what is not text: arrays, callbacks, plugins, and dicts by the names of ports.

    Under "settings", a layer of this package may add some that are text already.
    """
    yield from options.get("settings", ())
    for name, value in options.items():
        if name in ("device", "cuda_version", "precision", "calibration_method"):
            yield name, str(value)
        elif name in _SWITCHES or (name == "cache" and isinstance(value, bool)):
            yield name, str(bool(value))
        elif name in (*_PATHS, "cache"):
            yield "cache_directory" if name == "cache" else name, to_text(from_path(value))
        elif name in ("budget", "scratch_limit"):
            yield name, size_as_text(value)
        elif name == "bounds":
            yield from ((name, f"{size}={to_int(most, name)}") for size, most in value.items())
        elif name == "state" and value is not False:
            yield name, "auto"
            pairs = value.items() if isinstance(value, Mapping) else ()
            yield from ((name, f"{past}={present}") for past, present in pairs)
        elif name in ("threads", "context", "piece"):
            yield name, str(to_int(value, name))
        elif name in ("arch", "keep_fp32", "outputs"):
            if name == "arch" and len(value) == 0:
                raise ArgumentError("`arch` is empty; leave it out to build for this machine")
            yield from ((name, each) for each in ([value] if isinstance(value, str) else value))


def from_input_format(given: InputFormat) -> _abi.InputFormat:
    if not isinstance(given, InputFormat):
        raise ArgumentError(f"an input's format is a thimble.InputFormat, not {given!r}")
    scale = _for_each_channel(given.scale, "scale")
    if 0 in scale:
        raise ArgumentError("an input format's scale cannot be 0")
    return _abi.InputFormat(
        layout=look_up("pixel layout", given.layout, _abi.PIXEL_LAYOUTS),
        color_space=look_up("color space", given.color_space, _abi.COLOR_SPACES),
        swaps_red_and_blue=given.swap_red_and_blue,
        mean=_for_each_channel(given.mean, "mean"),
        scale=scale,
    )


def check_channels(given: InputFormat, port: Port) -> None:
    """`port` has the format already. C would take the values that are missing for 0 and 1."""
    channels = port.shape[-1] if port.shape and given.layout == "nhwc" else _YUV_CHANNELS
    if not {np.size(given.mean), np.size(given.scale)} <= {1, channels}:
        raise ArgumentError(f'the mean and scale of "{port.name}" need 1 or {channels} values each')


def from_element_type(given: Any) -> int:
    """From a name, such as "float16", or from a type of NumPy's."""
    is_scalar_type = isinstance(given, type) and issubclass(given, np.generic)
    name = np.dtype(given).name if is_scalar_type or isinstance(given, np.dtype) else given
    return look_up("element type", name, _abi.TYPES)


def _for_each_channel(given: Any, subject: str) -> tuple[float, ...]:
    values = tuple(map(float, np.ravel(given)))
    if not 1 <= len(values) <= _abi.MAX_CHANNELS:
        raise ArgumentError(f"{subject} must have from 1 to {_abi.MAX_CHANNELS} values")
    return values * _abi.MAX_CHANNELS if len(values) == 1 else values
