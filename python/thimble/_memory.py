"""Sizes, and reports of memory."""

from __future__ import annotations

import ctypes
import dataclasses
import operator
from typing import Any, Sequence, Union

from . import _abi
from ._errors import ArgumentError
from ._library import call, from_text, runtime

Size = Union[int, str]


def parse_size(size: Size) -> int:
    """Bytes, from a number or from text such as "64MiB". K, M and G count in 1024s too."""
    count = ctypes.c_int64()
    call(runtime().thimble_size_from_text, from_text(size_as_text(size)), count)
    return count.value


def size_as_text(size: Size) -> str:
    if hasattr(size, "__index__") and not isinstance(size, (bool, str)):
        return str(operator.index(size))
    if not isinstance(size, str):
        raise ArgumentError(f'{size!r} is not a size; give bytes, or text such as "64MiB"')
    return size


def parse_cap(cap: Size | None) -> int:
    """To C, 0 means that there is none."""
    if cap is None:
        return 0
    count = parse_size(cap)
    if count == 0:
        raise ArgumentError("a cap or a budget cannot be 0; leave it out to have none")
    return count


def size_text(count: int | None) -> str:
    text = ctypes.create_string_buffer(_abi.SIZE_TEXT_CAPACITY)
    runtime().thimble_size_to_text(_abi.UNKNOWN if count is None else count, text)
    return text.value.decode()


@dataclasses.dataclass(frozen=True)
class Memory:
    """The predicted bytes of an engine and one context. What has no bound is None."""

    weights: int
    code: int
    activations: int | None
    io: int | None
    bookkeeping: int
    total: int | None
    """The sum of the above and `states`, and also of `host` and `device`."""
    host: int | None
    device: int | None
    streamed: int | None
    """Read from the engine's file in each run; no part of `total`."""
    states: int = 0
    """At their capacity; a part of `total`."""

    def __str__(self) -> str:
        return "\n".join(f"{name:<12}{size_text(count):>10}" for name, count in self._rows())

    def _rows(self) -> list[tuple[str, int | None]]:
        rows = dataclasses.asdict(self)
        if self.device == 0:
            del rows["host"], rows["device"]
        if self.streamed == 0:
            del rows["streamed"]
        states = [("states", count)] if (count := rows.pop("states")) else []
        listed = list(rows.items())
        return listed[:2] + states + listed[2:]

    def _repr_html_(self) -> str:
        return "<table>" + "".join(self._html_row(*row) for row in self._rows()) + "</table>"

    def _html_row(self, name: str, count: int | None) -> str:
        bar = ""
        if self.total and count is not None and name != "streamed":
            width = 16 * count / self.total
            bar = f'<div style="background:#4878a8;height:0.8em;width:{width:.2f}em"></div>'
        cell = "th" if name == "total" else "td"
        return (
            f'<tr><{cell} style="text-align:left">{name}</{cell}>'
            f'<{cell} style="text-align:right">{size_text(count)}</{cell}><td>{bar}</td></tr>'
        )


@dataclasses.dataclass(frozen=True)
class MemoryUse:
    """Bytes as measured. `total_peak + mapped` is what to compare with `Memory.total`."""

    host_peak: int
    device_peak: int
    total_peak: int
    mapped: int
    host: int
    device: int


def to_memory(memory: _abi.Memory) -> Memory:
    counts = {field.name: getattr(memory, field.name) for field in dataclasses.fields(Memory)}
    counts.update({name: None for name, count in counts.items() if count == _abi.UNKNOWN})
    return Memory(**counts)


def sum_memory(parts: Sequence[Memory]) -> Memory:
    columns = zip(*map(dataclasses.astuple, parts))
    sums: list[Any] = [None if None in counts else sum(counts) for counts in columns]
    return Memory(*sums)


def to_memory_use(use: _abi.MemoryUse) -> MemoryUse:
    return MemoryUse(*(getattr(use, field.name) for field in dataclasses.fields(MemoryUse)))
