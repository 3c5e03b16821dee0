"""Finds the fields of a Protocol Buffers message, without reading those that are not asked for."""

from __future__ import annotations

import mmap

from ._errors import ModelError
from ._library import to_text

_VARINT = 0
_DELIMITED = 2
_FIXED_SIZES = {1: 8, 5: 4}
_LONGEST_VARINT = 10


class Message:
    def __init__(self, data: bytes | mmap.mmap, start: int, end: int) -> None:
        self._data = data
        self._position = start
        self._end = end
        self._integers: dict[int, int] = {}
        self._spans: dict[int, list[tuple[int, int]]] = {}
        while self._position < end:
            self._read_field()

    def integer(self, number: int, default: int) -> int:
        value = self._integers.get(number, default)
        return value - 2**64 if value >= 2**63 else value

    def text(self, number: int) -> str:
        start, end = self._last_span(number)
        return to_text(self._data[start:end])

    def message(self, number: int) -> Message:
        """An empty one if the field is absent."""
        return Message(self._data, *self._last_span(number))

    def messages(self, number: int) -> list[Message]:
        return [Message(self._data, *span) for span in self._spans.get(number, [])]

    def _last_span(self, number: int) -> tuple[int, int]:
        return self._spans.get(number, [(0, 0)])[-1]

    def _read_field(self) -> None:
        number, wire_type = divmod(self._read_varint(), 8)
        if wire_type == _VARINT:
            self._integers[number] = self._read_varint()
            return
        size = self._read_varint() if wire_type == _DELIMITED else _FIXED_SIZES.get(wire_type, -1)
        start = self._position
        if not 0 <= size <= self._end - start:
            raise ModelError(f"the model is damaged at byte {start}")
        self._position += size
        if wire_type == _DELIMITED:
            self._spans.setdefault(number, []).append((start, self._position))

    def _read_varint(self) -> int:
        start = self._position
        value = 0
        for count, byte in enumerate(self._data[start : min(start + _LONGEST_VARINT, self._end)]):
            value |= (byte & 0x7F) << (7 * count)
            if byte < 0x80:
                self._position += count + 1
                return value
        raise ModelError(f"the model is damaged at byte {start}")
